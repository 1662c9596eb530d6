"""Trying again, when the gateway is away or busy."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from app.cli.terminal.connection import complain
from app.core.errors import Overloaded, Unavailable

T = TypeVar("T")

PASSING = (Unavailable, Overloaded)
LONGEST_THROTTLE = 60  # more than this is a spent budget, which nobody would sit and wait for


class Patience:
    def __init__(self, report: Callable[[str], None], seconds: float = math.inf) -> None:
        """`report` is told what the trouble is, and "" when it is over."""
        self._report, self._seconds = report, seconds
        self._since: float | None = None

    async def wait(self, error: Unavailable | Overloaded) -> None:
        """Until the next try. Raises the error if there is to be none."""
        first, self._since = self._since is None, self._since or time.monotonic()
        waited = time.monotonic() - self._since
        throttled = isinstance(error, Overloaded)
        pause = max(error.retry_after, 1) if isinstance(error, Overloaded) else min(0.2 + waited / 4, 2)
        if waited + pause > self._seconds or (throttled and waited + pause > LONGEST_THROTTLE):
            raise error
        if throttled:
            self._report(f"{error} Trying again in {pause:.0f} s…")
        elif first:
            self._report("The connection is lost. Trying again…")
        await asyncio.sleep(pause)

    def succeeded(self) -> None:
        if self._since:
            self._since = None
            self._report("")

    async def until_answered(
        self, request: Callable[[], Awaitable[T]], passing: tuple[type[Unavailable | Overloaded], ...] = PASSING
    ) -> T:
        while True:
            try:
                answer = await request()
            except passing as error:
                await self.wait(error)
            else:
                self.succeeded()
                return answer


async def when_allowed(request: Callable[[], Awaitable[T]]) -> T:
    """Waits out a rate limit, but not a lost connection, which may have carried the request."""
    return await Patience(lambda text: complain(text) if text else None).until_answered(request, (Overloaded,))
