"""An agent as a step: what it is made of, and what it is offered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import Agent

from app.agents.builtins import READ_RESULT, frontend_tools
from app.agents.models import Choice, Models
from app.agents.turn import Turn
from app.core.encoding import Json, as_text
from app.core.messages import Message, open_calls
from app.core.redaction import Redactor
from app.core.run import Run
from app.core.settings import Settings
from app.tools.mcp.pool import Pool
from app.tools.rules import Rule, matches
from app.tools.tool import Tool


@dataclass
class Services:
    """What every agent shares. The rules are the current ones, even for a run that began under others."""

    settings: Settings
    models: Models
    pool: Pool
    redact: Redactor
    rules: Sequence[Rule] = ()


@dataclass(kw_only=True)
class AgentStep:
    services: Services
    agent: Agent[Any, Any]
    users_own: bool
    models: Sequence[Choice | None]
    """The first is the one to use, and the rest are its fallbacks. None is the gateway's default."""
    instructions: str | None
    model_settings: Json | None
    context_window: int | None
    tool_globs: Sequence[str] | None
    delegates: Sequence[Tool]
    deps: Callable[[Run], Any] | None
    _pooled: tuple[object, dict[str, Tool]] = field(default=(None, {}), init=False)

    async def __call__(self, run: Run, input: Any) -> Any:
        if not run.transcript:
            run.append(Message.user(as_text(input)))
        await self.services.pool.ready([part.tool_name for part in open_calls(run.transcript).values()])
        clients = {tool.name: tool for tool in frontend_tools(run.frontend)} if "/" not in run.path else {}

        def offered() -> dict[str, Tool]:
            cut_short = any(message.role == "tool" and "excerpt" in message.notes for message in run.transcript)
            return clients | self.tools | ({READ_RESULT.name: READ_RESULT} if cut_short else {})

        return await Turn(self, run, offered).play()

    @property
    def tools(self) -> dict[str, Tool]:
        pooled = self.services.pool.tools
        if self._pooled[0] is not pooled:
            chosen = [
                tool for tool in pooled.values() if self.tool_globs is None or matches(tool.names, self.tool_globs)
            ]
            self._pooled = pooled, {tool.name: tool for tool in (*chosen, *self.delegates)}
        return self._pooled[1]
