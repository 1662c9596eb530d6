"""A remote A2A agent as a step. A message to it is a side effect, so it is sent at most once."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from app.core.errors import PeerError
from app.core.loading import importing
from app.core.run import Run

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Peer:
    name: str
    url: str
    headers: Mapping[str, str] = field(repr=False)
    skill: str | None
    patience: float
    """How long it may be out of reach."""

    async def __call__(self, run: Run, input: Any) -> Any:
        return await (await _module("errand")).Errand(self, run).carry_out(input)

    async def cancel(self, task_id: str) -> None:
        try:
            await (await _module("remote")).cancel(self, task_id)
        except PeerError as error:
            logger.warning("%s Its task %s may still be running.", error, task_id)


async def _module(name: str) -> Any:
    return await importing(lambda: import_module(f"app.agents.a2a.{name}"))
