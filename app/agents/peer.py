"""A remote A2A agent as a step. A message to it is a side effect, so it is sent at most once."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from pydantic_core import from_json

from app.core import tracing
from app.core.encoding import dumps
from app.core.errors import PeerError
from app.core.loading import importing
from app.core.outputs import text_of
from app.core.roles import Role
from app.core.run import Run, Step
from app.flow.leaves import Typed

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
        tracing.is_an_agent(self.name, run.path)
        return await (await _module("errand")).Errand(self, run).carry_out(input)

    def cast(self, role: Role) -> Step:
        """A peer takes no instructions, so it is told its job in the message."""
        schema = Typed(role.output).schema if role.output not in (None, str) else None
        form = f"Answer with nothing but JSON that fits this schema: {dumps(schema)}" if schema else None

        async def brief(run: Run, input: Any) -> Any:
            output = await self(run, "\n\n".join(filter(None, [role.job, form, text_of(input)])))
            with suppress(ValueError):
                return from_json(output) if schema and isinstance(output, str) else output
            return output

        return brief if role.job or schema else self

    async def cancel(self, task_id: str) -> None:
        try:
            await (await _module("remote")).cancel(self, task_id)
        except PeerError as error:
            logger.warning("%s Its task %s may still be running.", error, task_id)


async def _module(name: str) -> Any:
    return await importing(lambda: import_module(f"app.agents.a2a.{name}"))
