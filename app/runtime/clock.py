"""A step's time limit, which stands still while the step only waits for a person."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from app.core.errors import StepFailed


class Clock:
    def __init__(self, seconds: float) -> None:
        self._seconds = self._left = seconds
        self._working = 1
        self._timeout: asyncio.Timeout | None = None

    @asynccontextmanager
    async def running(self, name: str) -> AsyncIterator[None]:
        timeout = self._timeout = asyncio.timeout(self._seconds)
        try:
            async with timeout:
                yield
        except TimeoutError:
            if timeout.expired():
                raise StepFailed(f"'{name}' was stopped after {self._seconds:g} s.") from None
            raise
        finally:
            self._timeout = None

    def count(self, working: int) -> None:
        """That many more of the step's leaves can advance."""
        self._working += working
        if self._timeout and not self._timeout.expired():
            now, deadline = asyncio.get_running_loop().time(), self._timeout.when()
            if self._working and deadline is None:
                self._timeout.reschedule(now + self._left)
            elif not self._working and deadline is not None:
                self._left = deadline - now
                self._timeout.reschedule(None)
