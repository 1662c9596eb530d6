"""Takes an order to the worker that has its chat, through the database, since Temporal is shown no content."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Discriminator, TypeAdapter
from pydantic_core import from_json

from app.core.encoding import Json, digest, dumps
from app.core.errors import Conflict, NarthexError, Overloaded, Unavailable, error_for
from app.db import chats, cluster
from app.db.database import Database
from app.db.notices import Listener
from app.db.writer import Write
from app.runtime.cluster.temporal import Temporal
from app.runtime.orders import Admit, Order

ORDER: TypeAdapter[Order] = TypeAdapter(Annotated[Order, Discriminator("kind")])
POSTED, ANSWERED = "posted", "answered"
"""The channels that name a chat which has an order, and an order which has an answer."""
PATIENCE_SECONDS = 30
AGAIN_SECONDS = 1


def name_of(owner: str, chat_id: str) -> str:
    return digest(owner, chat_id)


def opened(body: str) -> Order:
    return ORDER.validate_python(from_json(body))


def answer_for(error: NarthexError) -> Json:
    return {"code": error.code, "detail": str(error), "retry_after": getattr(error, "retry_after", 0)}


class Post:
    def __init__(self, db: Database, temporal: Temporal, on_posted: Listener) -> None:
        """No replica hears its own notices, so `on_posted` is told of this one's orders."""
        self._db, self._temporal, self._on_posted = db, temporal, on_posted
        self._awaited: dict[str, asyncio.Event] = {}
        self._closed = False
        db.notices.listen(ANSWERED, self.hear)

    def hear(self, order_id: str | None) -> None:
        if news := self._awaited.get(order_id or ""):
            news.set()

    def close(self) -> None:
        """Wait for no more answers."""
        self._closed = True
        for news in self._awaited.values():
            news.set()

    async def send(self, order: Order) -> Any:
        if isinstance(order, Admit):
            earlier = order.request.earlier
            needed = earlier and not await self._db.first(chats.FIND, owner=order.owner, id=order.chat_id)
            order.request = replace(order.request, earlier=iter(list(earlier) if needed else []))
        body = await asyncio.to_thread(lambda: dumps(ORDER.dump_python(order)))
        chat = name_of(order.owner, order.chat_id)
        row = {"id": order.id, "owner": order.owner, "chat": chat, "body": body, "taken": False}
        await self._db.write(Write(cluster.ADD_ORDER, row | {"expires_at": time.time() + PATIENCE_SECONDS}))
        self._awaited[order.id] = asyncio.Event()
        try:
            answer = await self._deliver(order, chat)
        finally:
            del self._awaited[order.id]
        self._db.writer.submit(
            [Write(cluster.DELETE_ORDER, {"order": order.id})], patient=True
        ).cancel()  # not waited for
        if "code" not in answer:
            return answer["value"]
        if isinstance(error := error_for(answer["code"], answer["detail"]), Overloaded):
            error.retry_after = answer["retry_after"]
        raise error

    async def _deliver(self, order: Order, chat: str) -> Json:
        try:
            await self._temporal.wake("chat", order.owner, order.chat_id)
        except Unavailable:
            if await self._withdrawn(order):
                raise
        news, deadline = self._awaited[order.id], time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline and not self._closed:
            self._db.notices.send(POSTED, chat)
            self._on_posted(chat)
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), AGAIN_SECONDS)
            news.clear()
            with suppress(Unavailable):
                if (row := await self._db.first(cluster.ANSWERED, order=order.id)) and row.answer:
                    return dict(row.answer)
        if await self._withdrawn(order):
            raise Unavailable("No worker took this in time, so nothing was done. Try again.")
        raise Unavailable("No worker has answered, and this could not be taken back, so it may yet be done.")

    async def _withdrawn(self, order: Order) -> bool:
        try:
            await self._db.write(Write(cluster.WITHDRAW, {"order": order.id}, must_match=True))
        except (Conflict, Unavailable):
            return False
        return True
