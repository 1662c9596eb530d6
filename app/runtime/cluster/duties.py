"""Duties that Temporal keeps, each on one worker at a time."""

import asyncio
from contextlib import suppress

from app.core.errors import Unavailable
from app.runtime.cluster.temporal import Temporal
from app.runtime.duties import Duties, Name

QUIET_SECONDS = 0.2  # between signals, however many runs end


class SharedDuties(Duties):
    async def signal(self, temporal: Temporal, name: Name) -> None:
        woken = self._woken[name]
        while await woken.wait():
            woken.clear()
            with suppress(Unavailable):  # all are woken when it returns
                await temporal.wake("duty", name)
            await asyncio.sleep(QUIET_SECONDS)
