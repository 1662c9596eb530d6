"""One worker's time with one chat: from when Temporal gives it the chat until nothing in it can advance."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from app.core.encoding import Json, plain
from app.core.errors import Conflict, Fenced, NarthexError
from app.db import cluster
from app.db.writer import Write
from app.runtime.chat import Chat
from app.runtime.cluster.post import ANSWERED, answer_for, name_of, opened

if TYPE_CHECKING:
    from app.runtime.cluster.executor import ClusterExecutor

logger = logging.getLogger(__name__)

LOOK_SECONDS = 1


class Tenure:
    def __init__(self, executor: "ClusterExecutor", owner: str, chat_id: str, attempt: int) -> None:
        self._executor, self._db = executor, executor.db
        self.chat, self.name = Chat(owner, chat_id), name_of(owner, chat_id)
        self._ours = {"of": self.name, "mine": attempt}
        self.chat.fence = [Write(cluster.FENCE, self._ours, must_match=Fenced)]
        self._stirred, self._posted, self._ousted = asyncio.Event(), False, False
        self.begun = False
        self.over = asyncio.Event()

    def stir(self, *, posted: bool = False, ousted: bool = False) -> None:
        self._posted, self._ousted = self._posted or posted, self._ousted or ousted
        self._stirred.set()

    async def serve(self) -> None:
        """If it raises, Temporal gives the chat to a worker again."""
        try:
            await self._begin()
            await self._advance()
            await self._obey()
            while await self._advance():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._stirred.wait(), LOOK_SECONDS)
                self._stirred.clear()
                if self._posted and not self._executor.draining:
                    await self._take(*self.chat.fence)
                    await self._obey()
        except Fenced:
            logger.warning("This worker lets go of a chat that another worker has taken.")
            raise _handed_over("Another worker has the chat.") from None
        finally:
            await asyncio.shield(self._leave())

    async def _begin(self) -> None:
        """Temporal also takes a worker for dead when it was itself away, so one that still answers is left to it."""
        try:
            await self._take(Write(cluster.TAKE_FREE_CHAT, self._ours, must_match=True))
        except Conflict:
            if await self._executor.roll_call.call("worker", self.name):
                raise _handed_over("Its worker is still at it.") from None
            await self._take(Write(cluster.TAKE_CHAT, self._ours, must_match=Fenced))
        self.begun = True

    async def _take(self, *first: Write) -> None:
        if self._executor.draining:
            raise _handed_over("This worker is stopping.")
        self._posted = False
        await self._db.write(*first, Write(cluster.TAKE_ORDERS, {"of": self.name, "now": time.time()}))
        await self._executor.reloads.catch_up()

    async def _advance(self) -> bool:
        """Whether there is still something to stay for."""
        executor = self._executor
        if self._ousted:
            raise Fenced
        async with executor.hold(self.chat.owner, self.chat.id) as chat:
            await executor.advance(chat)
            run = executor.loaded.get(chat.front or "")
            if executor.draining and not run:
                raise _handed_over("This worker is stopping.")
            if run:
                return run.status != "waiting" or run.superseded or any(one.in_flight for one in run.requests.open)
            return False

    async def _obey(self) -> None:
        for row in await self._db.read(cluster.TAKEN, of=self.name):
            try:
                order = await asyncio.to_thread(opened, row.body)
                answer: Json = {"value": plain(await self._executor.carry_out(order))}
            except Fenced:
                raise
            except NarthexError as error:
                answer = answer_for(error)
            except Exception:
                logger.exception("An order could not be carried out")
                answer = answer_for(NarthexError("Something went wrong in a worker. Its log has the cause."))
            await self._db.write(*self.chat.fence, Write(cluster.ANSWER, {"order": row.id, "answer": answer}))
            self._db.notices.send(ANSWERED, row.id)
            self._executor.post.hear(row.id)

    async def _leave(self) -> None:
        try:
            await self._executor.let_go(self.chat)
            with suppress(NarthexError):
                await self._db.write(Write(cluster.LEAVE_CHAT, self._ours))
        finally:
            self.over.set()


def _handed_over(why: str) -> ApplicationError:
    return ApplicationError(why, category=ApplicationErrorCategory.BENIGN)
