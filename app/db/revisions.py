"""Keeps what a replica holds in memory as new as the database. For a gateway that is alone, it does nothing."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from sqlalchemy import bindparam as given
from sqlalchemy import func, select, text

from app.core.encoding import Json, new_id
from app.core.errors import Conflict, Unavailable
from app.db.tables import revisions
from app.db.writer import Reading, Write

if TYPE_CHECKING:
    from app.db.database import Database

Topic = Literal["documents", "memories", "code", "credentials"]
Follower = Callable[[Sequence[str]], Awaitable[None]]
"""It is given the keys that have changed."""

CHANNEL = "revisions"

_c = revisions.c
LATEST = select(func.coalesce(func.max(_c.number), 0))
SINCE = select(revisions).where(_c.number > given("seen")).order_by(_c.number)
NUMBER = select(_c.number).where(_c.topic == given("topic"), _c.key == given("key"))
RAISE = text(
    "INSERT INTO revisions (topic, key, replica, number)"
    " VALUES (:topic, :key, :replica, (SELECT coalesce(max(number), 0) + 1 FROM revisions))"
    " ON CONFLICT (topic, key) DO UPDATE SET replica = excluded.replica, number = excluded.number"
)


class Overtaken(Conflict):
    """Another replica changed it first. Catch up, and try again."""


class Revisions:
    def __init__(self, db: "Database") -> None:
        self._db, self._replica, self.seen = db, new_id(), 0
        self._followers: dict[str, tuple[Follower, bool]] = {}
        self._lock, self._hinted = asyncio.Lock(), asyncio.Event()

    def follow(self, topic: Topic, follower: Follower, *, own: bool = True) -> None:
        """Without `own`, it hears only of what other replicas did. A follower must not call `catch_up`."""
        self._followers[topic] = follower, own

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Before anything is read into memory."""
        if not self._db.shared:
            yield
            return
        ((self.seen,),) = await self._db.read(LATEST)
        stop, heeding = (
            self._db.notices.listen(CHANNEL, lambda _: self._hinted.set()),
            asyncio.create_task(self._heed()),
        )
        try:
            yield
        finally:
            heeding.cancel()
            stop()

    async def _heed(self) -> None:
        while await self._hinted.wait():
            self._hinted.clear()
            with suppress(Unavailable):  # there is another hint when it returns
                await self.catch_up()

    async def write(self, topic: Topic, keys: Iterable[str], *writes: Write, as_of: int | None = None) -> None:
        """Writes that depend on what was `seen` at some time are refused if one of the keys has changed since."""
        if not self._db.shared:
            return await self._db.write(*writes)
        check = None if as_of is None else Reading(NUMBER, partial(_not_after, as_of))
        rows = ({"topic": topic, "key": key, "replica": self._replica} for key in set(keys))
        await self._db.write(*writes, *(Write(RAISE, row, reading=check, contended=True) for row in rows))
        return self._db.notices.send(CHANNEL, topic)

    async def catch_up(self) -> None:
        """Return once the followers have heard of all that was committed before the call."""
        if not (self._db.shared and (rows := await self._db.read(SINCE, seen=self.seen))):
            return
        async with self._lock:
            fresh = [row for row in rows if row.number > self.seen]
            for topic, (follower, own) in list(self._followers.items()):
                if keys := [row.key for row in fresh if row.topic == topic and (own or row.replica != self._replica)]:
                    await follower(keys)
            self.seen = max(self.seen, rows[-1].number)


def _not_after(seen: int, row: Sequence[Any] | None) -> Json:
    if row and row[0] > seen:
        raise Overtaken("Another replica changed this first.")
    return {}
