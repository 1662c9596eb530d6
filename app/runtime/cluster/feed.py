"""A run's feed when the run may be on another replica. Its events come as notices, and the log fills any gap."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import ExitStack, aclosing, suppress

from app.core.errors import Unavailable
from app.core.events import ENDINGS, Logged, Position
from app.db import runs
from app.db.database import Database
from app.runtime.feed import Feed, parsed

ARRIVALS = "arrivals"
"""The channel on which a watcher names the run that it has begun to hear."""
HEAL_SECONDS = 10  # for the notice of a worker that died just after its commit


class SharedFeed(Feed):
    def __init__(self, db: Database, run_id: str) -> None:
        super().__init__(db, run_id)
        self._listeners, self._listening = 0, ExitStack()

    @property
    def _channel(self) -> str:
        return f"run {self._run_id}"

    def publish(self, logged: Logged) -> None:
        super().publish(logged)
        self._db.notices.send(self._channel, f"{logged.position} {logged.encoded}")

    def stored(self, position: Position) -> None:
        super().stored(position)
        self._db.notices.send(self._channel, str(position))

    def _hear(self, notice: str | None) -> None:
        if notice is None:
            self._db.notices.send(ARRIVALS, self._run_id)
            return self.doubt()
        place, _, encoded = notice.partition(" ")
        if encoded:
            return super().publish(parsed(Position.parse(place), encoded))
        super().stored(position := Position.parse(place))
        # A watcher that is behind a gap looks again whenever it is woken.
        return self._wake() if self._recent and self._recent[-1].position >= position else self.doubt()

    async def watch(self, after: Position) -> AsyncGenerator[list[Logged]]:
        if not self._listeners:
            self._listening.callback(self._db.notices.listen(self._channel, self._hear))
            self._listening.callback(asyncio.create_task(self._heal()).cancel)
        self._listeners += 1
        try:
            async with aclosing(super().watch(after)) as batches:
                async for batch in batches:
                    yield batch
        finally:
            self._listeners -= 1
            if not self._listeners:
                self._listening.close()

    async def _heal(self) -> None:
        while True:
            doubts, latest = self._doubts, self._recent[-1:]
            await asyncio.sleep(HEAL_SECONDS)
            if (doubts, latest) == (self._doubts, self._recent[-1:]):
                with suppress(Unavailable):
                    row = await self._db.first(runs.STATUS, id=self._run_id)
                    self.close() if not row or row.status in ENDINGS else self.doubt()
