"""A run's feed when the run may be on another replica. Its events come as notices, and the log fills any gap."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from app.core.errors import Unavailable
from app.core.events import ENDINGS, Logged, Position
from app.db import runs
from app.runtime.feed import Feed, parsed

ARRIVALS = "arrivals"
"""The channel on which a watcher names the run that it has begun to hear."""
HEAL_SECONDS = 10  # for the notice of a worker that died just after its commit


class SharedFeed(Feed):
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
        stop, healing = self._db.notices.listen(self._channel, self._hear), asyncio.create_task(self._heal())
        try:
            async with aclosing(super().watch(after)) as batches:
                async for batch in batches:
                    yield batch
        finally:
            stop()
            healing.cancel()

    async def _heal(self) -> None:
        while True:
            doubts, latest = self._doubts, self._recent[-1:]
            await asyncio.sleep(HEAL_SECONDS)
            if (doubts, latest) == (self._doubts, self._recent[-1:]):
                with suppress(Unavailable):
                    row = await self._db.first(runs.STATUS, id=self._run_id)
                    self.close() if not row or row.status in ENDINGS else self.doubt()
