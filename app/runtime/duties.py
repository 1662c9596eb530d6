"""Work that falls due by the clock, and that the database keeps track of."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Literal

from app.core.errors import NarthexError

logger = logging.getLogger(__name__)

Name = Literal["expiry", "schedules", "outbox", "retention"]
Duty = Callable[[], Awaitable[float | None]]
"""Does what is due, and gives the time at which more will be. To do it twice, even at once, does no harm."""

RETRY_SECONDS = 1
LONGEST_SLEEP = 60  # the event loop's clock stands still while a laptop sleeps


class Duties:
    def __init__(self) -> None:
        self._woken = defaultdict[Name, asyncio.Event](asyncio.Event)

    def wake(self, name: Name) -> None:
        """Something may be due sooner than it last said."""
        self._woken[name].set()

    async def keep(self, duties: Mapping[Name, Duty]) -> None:
        await asyncio.gather(*(self._keep(name, duty) for name, duty in duties.items()))

    async def _keep(self, name: Name, duty: Duty) -> None:
        woken = self._woken[name]
        while True:
            woken.clear()
            try:
                due = await duty()
            except Exception as error:
                logger.error("The %s must wait: %s", name, error, exc_info=not isinstance(error, NarthexError))
                due = time.time() + RETRY_SECONDS
            while not woken.is_set() and (left := due - time.time() if due else LONGEST_SLEEP) > 0:
                with suppress(TimeoutError):
                    await asyncio.wait_for(woken.wait(), min(left, LONGEST_SLEEP))
