"""Builds the step for an agent's spec, a specialist or a fixer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from cachetools import LRUCache
from pydantic_ai import Agent, StructuredDict

from app.agents.kit import Wishes
from app.agents.peer import Peer
from app.agents.repair import INSTRUCTIONS, Fix
from app.agents.specialists import Consultations, Specialist
from app.agents.step import AgentStep, Services
from app.agents.tuning import lean
from app.catalog.modules import load_object
from app.catalog.specs import FRONT_AGENT, SHELVED, AgentSpec, Config
from app.core.encoding import Json, dumps
from app.core.errors import ConfigError
from app.core.globs import matches
from app.core.redaction import secrets_in
from app.core.run import Run, Step
from app.flow.flow import as_step
from app.flow.leaves import Named
from app.orchestration.front import Planning
from app.tools.mcp.config import expand
from app.tools.tool import Tool

OUTPUT_RETRIES = 3
INHERITED = {"model", "fallback_models", "model_settings", "context_window", "tool_calling", "fixer"}
CHOICE_OF_TOOLS = {"tools", "capabilities", "pinned", "skills"}


class Agents:
    def __init__(self, config: Config, folder: Path, services: Services) -> None:
        self._config, self._folder, self._services = config, folder, services
        self._specialists: LRUCache[str, Step] = LRUCache(64)
        self.consultations = Consultations(services.roster, self.specialist, self._offered, self._planning)

    def build(self, name: str, delegates: Sequence[Tool]) -> Step:
        spec = self._config.agents[name]
        if spec.a2a:
            return self.peer(name)
        if not spec.python:
            return self._step(name, spec, _agent_for(name, spec), delegates)
        found = self._load(name, "python", spec.python)
        try:
            return self._step(name, spec, found, delegates) if isinstance(found, Agent) else as_step(found)
        except ValueError as error:
            raise ConfigError(f"narthex.yaml: agents.{name}.python: {error}.") from None

    def _load(self, name: str, key: str, reference: str) -> Any:
        try:
            return load_object(self._folder, reference)
        except ValueError as error:
            raise ConfigError(f"narthex.yaml: agents.{name}.{key}: {error}") from None

    def peer(self, name: str) -> Peer:
        spec = self._config.agents[name]
        try:
            headers = expand(spec.headers, self._services.settings.environment)
        except ValueError as error:
            raise ConfigError(f"narthex.yaml: agents.{name}.headers: {error}.") from None
        self._services.redact.learn(secrets_in(headers))
        return Peer(name, str(spec.a2a), headers, spec.skill, self._services.settings.connect_seconds)

    def of_a_flow(self, agent: Agent[Any, Any]) -> Step:
        """One that a flow in Python holds has only its own tools."""
        step = self._step("(own)", AgentSpec(tools=[], skills=[]), agent)
        return replace(step, name=agent.name or "agent", users_own=True)

    def _step(self, name: str, spec: AgentSpec, agent: Agent[Any, Any], delegates: Sequence[Tool] = ()) -> AgentStep:
        fallbacks = self._services.models.fallbacks if spec.fallback_models is None else spec.fallback_models
        consultations = self.consultations if spec is self._config.agents[FRONT_AGENT] else None
        return AgentStep(
            name=name,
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
            deps=self._load(name, "deps", spec.deps) if spec.deps else None,
        )

    def specialist(self, name: str, specialist: Specialist) -> Step:
        """It has the front agent's model, unless it names one."""
        if (key := dumps([name, specialist])) not in self._specialists:
            inherited = INHERITED | CHOICE_OF_TOOLS if specialist.tools is None else INHERITED
            fields = self._config.agents[FRONT_AGENT].model_dump(include=inherited, exclude_defaults=True)
            fields |= {} if specialist.tools is None else {"tools": specialist.tools, "skills": specialist.skills}
            fields |= {"model": specialist.model} if specialist.model else {}
            spec = AgentSpec(**fields, instructions=specialist.instructions)
            self._specialists[key] = self._step(name, spec, _agent_for(name, spec))
        return self._specialists[key]

    def _offered(self, name: str) -> bool:
        return self._services.roster.offers(name) and matches([name], self._config.orchestrator.specialists)

    def _planning(self, specialists: Mapping[str, Step]) -> list[Tool]:
        """Unless the operator names others, it is those on offer who plan, verify and stand in."""
        spec, plain = self._config.orchestrator, Named(f"{SHELVED}plain")
        crew: dict[str, Step] = {
            **specialists,
            **{name: Named(name) for name in self._config.agents[FRONT_AGENT].delegates},
        }
        planner, verifier = (
            Named(chosen) if chosen else specialists.get(default, plain)
            for chosen, default in ((spec.planner, "planner"), (spec.verifier, "critic"))
        )
        fallbacks: list[Step] = [*map(Named, spec.fallbacks or ())]
        if spec.fallbacks is None and "generalist" in specialists:
            fallbacks = [specialists["generalist"]]
        synthesizer = Named(spec.synthesizer) if spec.synthesizer else None
        return [Planning(spec, crew, planner, verifier, synthesizer, fallbacks).tool] if spec.plans else []

    def _fixer_for(self, caller: AgentSpec, tool: Tool) -> Step | None:
        named = (rule.agent for rule in self._config.fixers if matches(tool.names, rule.tools))
        if not (name := next(named, caller.fixer or self._config.fixer)):
            return None
        return partial(self._fix, name)

    async def _fix(self, name: str, run: Run, case: Json) -> Any:
        """An agent from YAML is told its job, has no tools unless it names them, and answers in the form of a fix."""
        if (spec := self._config.agents[name]).python or spec.a2a:
            return await Named(name)(run, case)
        instructions = "\n\n".join(filter(None, [INSTRUCTIONS, spec.instructions]))
        spec = spec.model_copy(
            update={"instructions": instructions, "tools": spec.tools or [], "skills": spec.skills or []}
        )
        return await self._step(name, spec, lean(Agent(output_type=Fix, retries=OUTPUT_RETRIES)))(run, case)


def _agent_for(name: str, spec: AgentSpec) -> Agent[Any, Any]:
    output: Any = StructuredDict(spec.output_schema, validate=True) if spec.output_schema else str
    return lean(Agent(name=name, output_type=output, retries=OUTPUT_RETRIES))
