"""Stops calling a server that keeps failing, and tries it again after a rest."""

import time
from typing import Literal

THRESHOLD = 5


class Breaker:
    def __init__(self, rest_seconds: float) -> None:
        self._rest_seconds = rest_seconds
        self._failures = 0
        self._rested_at = 0.0

    @property
    def state(self) -> Literal["closed", "open", "half_open"]:
        if self._failures < THRESHOLD:
            return "closed"
        return "open" if time.monotonic() < self._rested_at else "half_open"

    def admit(self) -> bool:
        state = self.state
        if state == "half_open":  # this call is the trial, and the others wait for its verdict
            self._rest()
        return state != "open"

    def succeed(self) -> None:
        self._failures = 0

    def fail(self) -> None:
        self._failures += 1
        self._rest()

    def _rest(self) -> None:
        self._rested_at = time.monotonic() + self._rest_seconds
