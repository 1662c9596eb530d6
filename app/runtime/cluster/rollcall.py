"""Asks the other replicas whether a run has a watcher, or a client, on any of them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from app.core.encoding import new_id
from app.db.notices import Notices
from app.runtime.executor import Presence

CHANNEL = "roll call"
SILENCE_SECONDS = 0.3  # only those who have one answer


class RollCall:
    def __init__(self, notices: Notices, is_here: Callable[[Presence, str], bool]) -> None:
        self._notices, self._is_here = notices, is_here
        self._open: dict[str, asyncio.Event] = {}
        notices.listen(CHANNEL, self._hear)

    async def call(self, who: Presence, run_id: str) -> bool:
        answered = self._open[(id := new_id())] = asyncio.Event()
        self._notices.send(CHANNEL, f"{id} {who} {run_id}")
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(answered.wait(), SILENCE_SECONDS)
            return answered.is_set()
        finally:
            del self._open[id]

    def _hear(self, notice: str | None) -> None:
        match (notice or "").split():
            case [id, who, run_id] if self._is_here(cast(Presence, who), run_id):
                self._notices.send(CHANNEL, id)
            case [id] if id in self._open:
                self._open[id].set()
