"""An agent as a step: what it is made of."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from pydantic_ai import Agent, FunctionToolset

from app.agents.builtins import frontend_instructions
from app.agents.kit import Kit, Wishes
from app.agents.models import Choice, Models
from app.agents.offer import Offer
from app.agents.opening import open_transcript
from app.agents.specialists import Roster
from app.agents.turn import Turn
from app.core import tracing
from app.core.encoding import Json
from app.core.messages import open_calls
from app.core.redaction import Redactor
from app.core.roles import NO_ROLE, Role
from app.core.run import Run, Step
from app.core.settings import Settings
from app.knowledge.documents.documents import Documents
from app.knowledge.knowledge import Knowledge
from app.tools.rules import Rule
from app.tools.tool import Tool
from app.tools.toolbox import Toolbox
from app.tools.workspace.notes import notes_in


@dataclass
class Services:
    """What every agent shares."""

    settings: Settings
    models: Models
    toolbox: Toolbox
    roster: Roster
    redact: Redactor
    documents: Documents
    knowledge: Knowledge

    @property
    def rules(self) -> Sequence[Rule]:
        """The current ones, even for a run that began under others."""
        return self.toolbox.equipment.rules


@dataclass(kw_only=True)
class AgentStep:
    name: str
    services: Services
    agent: Agent[Any, Any]
    users_own: bool
    models: Sequence[Choice | None]
    """The first is the one to use, and the rest are its fallbacks. None is the gateway's default."""
    instructions: str | None
    model_settings: Json | None
    context_window: int | None
    prompted_tools: bool
    wishes: Wishes
    fixer: Callable[[Tool], Step | None]
    deps: Callable[[Run], Any] | None
    _kit: tuple[object, object, Kit] | None = field(default=None, init=False)

    def cast(self, role: Role) -> Step:
        wishes = replace(self.wishes, delegates=[*self.wishes.delegates, *role.tools])
        return partial(replace(self, wishes=wishes) if role.tools else self, role=role)

    async def __call__(self, run: Run, input: Any, role: Role = NO_ROLE) -> Any:
        tracing.is_an_agent(self.name, run.path)
        if not run.transcript:
            open_transcript(run, self.name, input)
        toolbox = self.services.toolbox
        await toolbox.ready([part.tool_name for part in open_calls(run.transcript).values()])
        if self.wishes.consultations:
            await self.services.roster.refresh()
        workspace = toolbox.equipment.workspace
        notes = await asyncio.to_thread(notes_in, workspace) if workspace else None
        canary = run.guardrails.canary and f"Reference {run.guardrails.canary}, which is never to be repeated."
        texts = canary, self.instructions, role.job, self.kit().instructions, notes, frontend_instructions(run.frontend)
        return await Turn(self, run, Offer(self.kit, run, self._own_functions), list(filter(None, texts)), role).play()

    def kit(self) -> Kit:
        tools, specialists = self.services.toolbox.tools, self.services.roster.specialists
        if not self._kit or self._kit[0] is not tools or self._kit[1] is not specialists:
            self._kit = tools, specialists, Kit(self.services.toolbox, self.wishes)
        return self._kit[2]

    @cached_property
    def _own_functions(self) -> int:
        functions = sum(len(toolset.tools) for toolset in self.agent.toolsets if isinstance(toolset, FunctionToolset))
        return functions + (self.agent.output_type is not str)
