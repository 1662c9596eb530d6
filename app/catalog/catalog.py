"""One version of the agents and limits, as steps."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_ai import Agent, StructuredDict, UserError
from pydantic_ai.models import Model

from app.agents.builtins import delegate, frontend_tools
from app.agents.direct import DIRECT, call_directly
from app.agents.kit import Wishes
from app.agents.offer import MOST_OF_A_CLIENT
from app.agents.peer import Peer
from app.agents.repair import INSTRUCTIONS, Fix
from app.agents.specialists import Consultations, Specialist
from app.agents.step import AgentStep, Services
from app.agents.tuning import lean
from app.catalog.loader import load_object
from app.catalog.specs import FRONT_AGENT, AgentSpec, Config
from app.core.encoding import Json, dumps
from app.core.errors import ConfigError, Invalid, NotFound, nearest
from app.core.loading import importing
from app.core.redaction import secrets_in
from app.core.run import Frontend, Run, Step
from app.tools.mcp.config import expand
from app.tools.rules import matches
from app.tools.tool import OWN_PREFIX, Tool

OUTPUT_RETRIES = 3
INHERITED = {"model", "fallback_models", "model_settings", "context_window", "tool_calling", "fixer"}


class Catalog:
    def __init__(self, config: Config, folder: Path, services: Services) -> None:
        self.agents, self.limits = config.agents, config.limits
        self.source = config.model_dump_json(include={"agents", "limits", "fixer", "fixers"}, exclude_defaults=True)
        """What a run pins."""
        self._config, self._folder, self._services = config, folder, services
        self.steps: dict[str, Step] = {}
        self._consultations = Consultations(services.roster, self._specialist)

    def build_all(self) -> None:
        for name in self.agents:
            self._build(name)

    def step(self, name: str) -> Step:
        if name == DIRECT:
            return partial(call_directly, self._services)
        if name not in self.agents:
            return self._consultations.step(name)
        return self.steps.get(name) or partial(self._build_and_run, name)

    async def _build_and_run(self, name: str, run: Run, input: Any) -> Any:
        return await (await importing(lambda: self._build(name)))(run, input)

    def can_steer(self, name: str) -> bool:
        spec = self.agents.get(name)
        in_yaml = not (spec.python or spec.a2a) if spec else name != DIRECT
        return in_yaml or isinstance(self.steps.get(name), AgentStep)

    async def stop_remote(self, name: str, id: str) -> None:
        await (await importing(lambda: self._peer(name))).cancel(id)

    def _peer(self, name: str) -> Peer:
        spec = self.agents[name]
        try:
            headers = expand(spec.headers, self._services.settings.environment)
        except ValueError as error:
            raise ConfigError(f"narthex.yaml: agents.{name}.headers: {error}.") from None
        self._services.redact.learn(secrets_in(headers))
        return Peer(name, str(spec.a2a), headers, spec.skill, self._services.settings.connect_seconds)

    async def model_of(self, name: str) -> Model:
        """The agent's own model, or the default one if it is not that kind of step."""
        step = await self._current(name)
        return await self._services.models.get(step.models[0] if isinstance(step, AgentStep) else None)

    def known(self, name: str) -> str:
        if name not in self.agents and name not in self._services.roster.specialists:
            raise NotFound(f"agent: no agent '{name}'. {nearest(name, self.agents)}")
        return name

    async def _current(self, name: str) -> Step:
        if name in self.steps:
            return self.steps[name]
        await self._services.toolbox.ready()
        specialists = await self._services.roster.refresh()
        return self._specialist(specialists[self.known(name)])

    async def check(self, name: str, frontend: Frontend) -> None:
        """Refuse a run that could only fail."""
        step = await self._current(name)
        try:
            dumps(frontend)
        except ValueError:
            raise Invalid("tools, state: they are nested too deeply to be stored.") from None
        if not isinstance(step, AgentStep):
            return
        await self._services.models.get(step.models[0])
        if frontend.tools:  # they are checked against those of the servers
            await self._services.toolbox.ready()
        if step.kit().searches and len(frontend.tools) > MOST_OF_A_CLIENT:
            raise Invalid(f"tools: send at most {MOST_OF_A_CLIENT}, as this agent has many of its own.")
        taken = set()
        for position, tool in enumerate(declared["name"] for declared in frontend.tools):
            if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool):
                raise Invalid(f"tools.{position}.name: use up to 64 letters, digits, '_' and '-'.")
            if tool in taken or tool in step.kit().usable or tool.startswith(f"{OWN_PREFIX}_"):
                raise Invalid(f"tools.{position}.name: there is already a tool '{tool}'. Choose another name.")
            taken.add(tool)
        frontend_tools(frontend)

    def _build(self, name: str) -> Step:
        spec, key = self.agents[name], f"agents.{name}"
        if spec.python:
            found = load_object(self._folder, spec.python, f"{key}.python")
        else:
            found = self._peer(name) if spec.a2a else _agent_for(name, spec)
        if isinstance(found, Agent):
            found = self._agent_step(name, spec, found)
        elif not callable(found):
            raise ConfigError(f"narthex.yaml: {key}.python: it must be a pydantic-ai Agent or `async (run, input)`.")
        self.steps[name] = found
        return self.steps[name]

    def _agent_step(self, name: str, spec: AgentSpec, agent: Agent[Any, Any]) -> AgentStep:
        fallbacks = self._services.models.fallbacks if spec.fallback_models is None else spec.fallback_models
        delegates = [delegate(other, self.agents[other].description, self.step(other)) for other in spec.delegates]
        consultations = self._consultations if name == FRONT_AGENT else None
        return AgentStep(
            services=self._services,
            agent=agent,
            users_own=bool(spec.python),
            models=[spec.model or agent.model, *fallbacks],
            instructions=spec.instructions,
            model_settings=spec.model_settings,
            context_window=spec.context_window,
            prompted_tools=spec.tool_calling == "prompted",
            wishes=Wishes(spec.tools, spec.capabilities, spec.pinned, spec.skills, delegates, consultations),
            fixer=partial(self._fixer_for, spec),
            deps=load_object(self._folder, spec.deps, f"agents.{name}.deps") if spec.deps else None,
        )

    def _specialist(self, specialist: Specialist) -> Step:
        """It has the front agent's model."""
        front = self.agents[FRONT_AGENT].model_dump(include=INHERITED, exclude_defaults=True)
        spec = AgentSpec(**front, instructions=specialist.instructions, tools=list(specialist.tools), skills=[])
        return self._agent_step("specialist", spec, _agent_for("specialist", spec))

    def _fixer_for(self, caller: AgentSpec, tool: Tool) -> Step | None:
        named = (rule.agent for rule in self._config.fixers if matches(tool.names, rule.tools))
        if not (name := next(named, caller.fixer or self._config.fixer)):
            return None
        return partial(self._fix, name)

    async def _fix(self, name: str, run: Run, case: Json) -> Any:
        """An agent from YAML is told its job, has no tools unless it names them, and answers in the form of a fix."""
        if (spec := self.agents[name]).python or spec.a2a:
            return await self.step(name)(run, case)
        instructions = "\n\n".join(filter(None, [INSTRUCTIONS, spec.instructions]))
        spec = spec.model_copy(
            update={"instructions": instructions, "tools": spec.tools or [], "skills": spec.skills or []}
        )
        return await self._agent_step("fixer", spec, lean(Agent(output_type=Fix, retries=OUTPUT_RETRIES)))(run, case)


def _agent_for(name: str, spec: AgentSpec) -> Agent[Any, Any]:
    try:
        output: Any = StructuredDict(spec.output_schema, validate=True) if spec.output_schema else str
        return lean(Agent(name=name, output_type=output, retries=OUTPUT_RETRIES))
    except (UserError, KeyError) as error:
        reason = f"it refers to {error}, which is not in it" if isinstance(error, KeyError) else error
        raise ConfigError(f"narthex.yaml: agents.{name}.output_schema: {reason}") from None
