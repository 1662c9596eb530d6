"""An executor that runs the chats that Temporal gives it, and sends every order to whichever worker has its chat."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from app.core.encoding import new_id
from app.core.errors import Fenced, NarthexError, Unavailable
from app.db import cluster, marks, runs
from app.db.database import patient
from app.db.writer import Write
from app.runtime.chat import Chat
from app.runtime.cluster import reloads
from app.runtime.cluster.duties import SharedDuties
from app.runtime.cluster.feed import ARRIVALS, SharedFeed
from app.runtime.cluster.post import POSTED, Post, name_of
from app.runtime.cluster.rollcall import RollCall
from app.runtime.cluster.temporal import AWAY, Temporal, as_activity, attempt_number
from app.runtime.cluster.tenure import Tenure
from app.runtime.cluster.workflows import DO_DUTY, SERVE_CHAT
from app.runtime.duties import Duty, Name
from app.runtime.executor import Executor, Presence
from app.runtime.feed import Feed
from app.runtime.orders import Admit, Order
from app.runtime.run import LoadedRun

FIRST_CONTACT_SECONDS = 5
STALE_ORDER_SECONDS = 600
REMIND_SECONDS = 60


class ClusterExecutor(Executor):
    temporal: Temporal
    post: Post

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.duties: SharedDuties = SharedDuties()
        self.reloads = reloads.Reloads(self.db, self.library)
        self.roll_call = RollCall(self.db.notices, self._is_here)
        self._tenures: dict[str, Tenure] = {}
        self._errands: list[asyncio.Task[None]] = []

    @asynccontextmanager
    async def working(self, duties: Mapping[Name, Duty]) -> AsyncIterator[None]:
        self.temporal = Temporal(self.settings, await self._installation())
        self.post = Post(self.db, self.temporal, self._posted)
        self.reloads.seen = await self.reloads.latest()
        self.db.notices.listen(POSTED, self._posted)
        self.db.notices.listen(ARRIVALS, self._arrived)
        self.db.notices.listen(reloads.CHANNEL, lambda _: self.chore(self.reloads.catch_up()))

        async def do_duty(name: Name) -> float | None:
            await self.reloads.catch_up()
            if name == "retention":  # orders are left behind by a replica that dies while it waits for the answer
                await self.db.write(Write(cluster.SWEEP, {"before": time.time() - STALE_ORDER_SECONDS}))
            return await duties[name]()

        def on_return() -> None:
            for name in duties:
                self.duties.wake(name)
            self.chore(self.resume_all())

        activities = [as_activity(SERVE_CHAT, self._serve), as_activity(DO_DUTY, do_duty)]
        errands = self.temporal.serve(activities, on_return), *(self.duties.signal(self.temporal, n) for n in duties)
        self._errands = [asyncio.create_task(errand) for errand in (*errands, self._keep_reminding(duties))]
        with suppress(TimeoutError):
            await asyncio.wait_for(self.temporal.reached.wait(), FIRST_CONTACT_SECONDS)
        yield

    async def _installation(self) -> str:
        """It keeps apart the work of installations that share a Temporal namespace."""
        await self.db.write(Write(marks.SET_ONCE, {"name": "installation", "value": new_id()}))
        return str((await self.db.read(marks.FIND, name="installation"))[0].value)

    async def check(self) -> None:
        await super().check()
        if not self.temporal.reached.is_set():
            raise Unavailable(AWAY)

    async def announce_reload(self) -> None:
        await self.reloads.announce()

    async def order(self, order: Order) -> Any:
        if self.draining and isinstance(order, Admit):
            await self.check()
        return await asyncio.shield(self.post.send(order))

    @asynccontextmanager
    async def view(self, owner: str, chat_id: str) -> AsyncIterator[Chat]:
        await (chat := Chat(owner, chat_id)).load(self.db)
        yield chat

    def _new_feed(self, run_id: str) -> Feed:
        return SharedFeed(self.db, run_id)

    async def is_present(self, who: Presence, run_id: str) -> bool:
        return self._is_here(who, run_id) or await self.roll_call.call(who, run_id)

    def _is_here(self, who: Presence, run_id: str) -> bool:
        """Of a worker, it is a chat that is asked about."""
        if who == "worker":
            return run_id in self._tenures and self._tenures[run_id].begun
        return super()._is_here(who, run_id)

    def _arrived(self, run_id: str | None) -> None:
        if run := self.loaded.get(run_id or ""):
            run.feed.expects_watcher = False
            run.log.store_deltas()

    def _posted(self, chat: str | None) -> None:
        if tenure := self._tenures.get(chat or ""):
            tenure.stir(posted=True)

    async def _serve(self, owner: str, chat_id: str) -> None:
        patient.set(True)
        tenure = Tenure(self, owner, chat_id, attempt_number())
        while before := self._tenures.get(tenure.name):  # Temporal took us for dead, and then chose us again
            before.stir(posted=True)
            await before.over.wait()
        self._tenures[tenure.name], self._chats[owner, chat_id] = tenure, tenure.chat
        # It ends when it is fenced, and not when its activity is cancelled, as that is when Temporal is away.
        (serving := asyncio.create_task(tenure.serve())).add_done_callback(
            lambda _: serving.cancelled() or serving.exception()
        )
        await asyncio.shield(serving)

    async def let_go(self, chat: Chat) -> None:
        """No longer ours, it can change at any time, so none of it is kept."""
        await self.unload_all(chat)
        del self._tenures[name_of(chat.owner, chat.id)]
        self._warm.pop((chat.owner, chat.id), None)
        self._chats.pop((chat.owner, chat.id), None)

    def _tenure_of(self, chat: Chat) -> Tenure | None:
        tenure = self._tenures.get(name_of(chat.owner, chat.id))
        return tenure if tenure and tenure.chat is chat else None

    async def advance(self, chat: Chat) -> None:
        if self._tenure_of(chat):  # a chore may have outlived its tenure
            await super().advance(chat)

    def _stir(self, run: LoadedRun, *, ousted: bool = False) -> None:
        if tenure := self._tenure_of(run.chat):
            tenure.stir(ousted=ousted)

    def _forget(self, run: LoadedRun) -> None:
        super()._forget(run)
        self._stir(run)

    def on_waiting(self, run: LoadedRun) -> None:
        super().on_waiting(run)
        self._stir(run)

    def on_failure(self, run: LoadedRun, error: NarthexError) -> None:
        if isinstance(error, Fenced):
            run.interrupt()
            self._stir(run, ousted=True)
        else:
            super().on_failure(run, error)

    async def resume_all(self) -> None:
        await self._remind(math.inf)

    async def _remind(self, quiet_since: float) -> None:
        """Of runs that Temporal may not know of, as after a move from SQLite or the loss of a workflow."""
        patient.set(True)
        for row in await self.db.read(runs.TO_RESUME_SINCE, since=quiet_since):
            with suppress(Unavailable):
                await self.temporal.wake("chat", row.owner, row.chat_id)

    async def _keep_reminding(self, duties: Iterable[Name]) -> None:
        while True:
            await asyncio.sleep(REMIND_SECONDS)
            for name in duties:
                self.duties.wake(name)
            await self._remind(time.time() - REMIND_SECONDS)

    async def drain(self) -> None:
        for errand in self._errands:
            errand.cancel()
        await asyncio.gather(self.temporal.stop_working(), super().drain())
        self.post.close()
