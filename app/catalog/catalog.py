"""One version of the agents, flows and limits. To a run it is the directory in which steps are found."""

from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic_ai.messages import ModelRequest, SystemPromptPart
from pydantic_ai.models import Model

from app.agents.context import visible
from app.agents.direct import DIRECT, PLAIN, call_directly, call_for_a_flow
from app.agents.kit import Wishes
from app.agents.models import ask_once
from app.agents.specialists import Consultation
from app.agents.step import AgentStep, Services
from app.catalog.agents import Agents
from app.catalog.builder import Builder, Built, at
from app.catalog.loader import misplaced
from app.catalog.plugins import Shelf
from app.catalog.specs import FRONT_AGENT, Config
from app.core.encoding import Json
from app.core.errors import NotFound, nearest
from app.core.globs import matches
from app.core.loading import importing
from app.core.messages import last_asked
from app.core.run import Run, Step
from app.flow.checking import Misfit, Signature
from app.flow.flow import Flow
from app.flow.leaves import Named
from app.tools.rules import rule_for
from app.tools.tool import Tool
from app.tools.toolbox import Equipment

T = TypeVar("T")

PINNED = {"agents", "flows", "specialists", "orchestrator", "limits", "fixer", "fixers"}
MOST_TOOLS = 40


class Catalog:
    def __init__(
        self,
        config: Config,
        folder: Path,
        services: Services,
        shelf: Shelf,
        equipment: Equipment | None = None,
        nameable: Sequence[str] = ("*",),
    ) -> None:
        """`nameable` are globs for what a client may ask for, besides the front agent."""
        self._nameable = [FRONT_AGENT, *nameable]
        self.config, self.limits, self.shelf = config, config.limits, shelf
        self.source = config.model_dump_json(include=PINNED, exclude_defaults=True)
        """What a run pins."""
        self.listed: dict[str, str] = {}
        """The descriptions of the agents and flows that the protocols list."""
        self._folder, self.services, self.redact, self.documents = folder, services, services.redact, services.documents
        self.knowledge = services.knowledge
        self._agents = Agents(config, folder, services)
        self._builder = Builder(config, folder, shelf, self._agents, equipment, services.toolbox.offered)
        self._own: dict[int, Step] = {}

    def build_all(self, listed: Sequence[str] = ()) -> None:
        """It blocks. `listed` are shelved flows."""
        names = [*self.config.agents, *self.config.flows, *listed]
        built = {name: self._explained(partial(self._builder.build, name)) for name in names}
        self.listed = {name: one.description for name, one in built.items() if self.allows(name)}
        for place, name in self.config.steps_named.items():
            self._explained(partial(self._builder.build, name), place)

    def _explained(self, work: Callable[[], T], place: tuple[str | int, ...] = ()) -> T:
        try:
            with at(place):
                return work()
        except Misfit as misfit:
            raise misplaced(self._folder / "narthex.yaml", misfit.place, misfit.reason) from None

    @property
    def agent_steps(self) -> dict[str, AgentStep]:
        steps = {name: self._builder.built[name].step for name in self.config.agents if self.allows(name)}
        return {name: step for name, step in steps.items() if isinstance(step, AgentStep)}

    def allows(self, name: str) -> bool:
        return matches([name], self._nameable)

    def has(self, name: str) -> bool:
        config, specialists = self.config, self.services.roster.specialists
        sections = config.agents, config.flows, config.specialists, specialists
        return self.allows(name) and (self.shelf.has(name) or any(name in section for section in sections))

    def known(self, name: str) -> str:
        if not self.has(name):
            shelved = list(filter(self.allows, [*self.shelf.flows, *self.shelf.specialists]))
            close = get_close_matches(name, shelved, n=1, cutoff=0.8)
            raise NotFound(f"agent: no agent '{name}'. {nearest(name, [*self.listed, *close])}")
        return name

    def route(self, name: str, text: str) -> str:
        """Who gets a message that is sent to this agent."""
        routes = self.config.orchestrator.routes if name == FRONT_AGENT else ()
        return next((route.to for route in routes if route.takes(text)), name)

    def can_steer(self, name: str) -> bool:
        if built := self._builder.built.get(name):
            return isinstance(built.step, AgentStep | Consultation)
        spec = self.config.agents.get(name)
        return (
            not (spec.python or spec.a2a)
            if spec
            else name not in (DIRECT, PLAIN, *self.config.flows, *self.shelf.flows)
        )

    async def built(self, name: str) -> Built:
        if name == DIRECT:
            return Built(partial(call_directly, self.services), Signature(), "")
        if name == PLAIN:
            return Built(self._reply_plainly, Signature(), "")
        return self._builder.built.get(name) or await self._off_loop(partial(self._builder.build, name))

    async def _reply_plainly(self, run: Run, _input: Any) -> str:
        """One request to an agent's model, with no tools and only the client's instructions."""
        history = [ModelRequest([SystemPromptPart(item["value"])]) for item in run.frontend.context]
        model = await self.model_of(last_asked(run.chat).notes[PLAIN])
        return (await ask_once(model, run.reserve, [*history, *(m.body for m in visible(run.chat))], None)).text or ""

    async def _off_loop(self, work: Callable[[], T]) -> T:
        return await importing(partial(self._explained, work))

    async def acting(self, name: str) -> Step:
        """The step that a client names, as it would be if it ran now."""
        if not self.has(name):
            await self.services.toolbox.ready()
            await self.services.roster.refresh()
        if isinstance(step := (await self.built(self.known(name))).step, Consultation):
            return self._agents.specialist(step.label, await self.services.roster.find(step.label))
        return step

    async def model_of(self, name: str) -> Model:
        """The agent's own model, or the default one if it is not that kind of step."""
        step = await self.acting(name)
        return await self.services.models.get(step.models[0] if isinstance(step, AgentStep) else None)

    async def stop_remote(self, name: str, id: str) -> None:
        await (await importing(lambda: self._agents.peer(name))).cancel(id)

    def signature_of(self, listed: str) -> Signature:
        return self._builder.built[listed].signature

    def flow_named(self, name: str) -> Step | None:
        """Of those that have been built."""
        step = (built := self._builder.built.get(name)) and built.step
        return step if isinstance(step, Flow | Named) else None

    async def find(self, reference: Any) -> Step:
        if isinstance(reference, str):
            return (await self.built(reference)).step
        if id(reference) not in self._own:
            self._own[id(reference)] = self._agents.of_a_flow(reference)
        return self._own[id(reference)]

    def tool(self, name: str, arguments: Json) -> Step:
        return partial(call_for_a_flow, self.services, name, arguments)

    async def as_tool(self, name: str, step: Step) -> Tool:
        return await self._off_loop(partial(self._builder.as_tool, name, step))

    async def tools(self, globs: Sequence[str], purpose: str) -> list[Json]:
        toolbox, wishes = self.services.toolbox, Wishes(globs)
        await toolbox.ready()
        found = [
            t
            for t in toolbox.tools.values()
            if t.invoke and wishes.selects(t) and rule_for(t, self.services.rules).rule != "deny"
        ]
        if len(found) > MOST_TOOLS:
            found = await toolbox.search.rank(purpose, {tool.name: tool for tool in found}, MOST_TOOLS)
        return [
            {"name": d.name, "description": d.description, "parameters": d.parameters_json_schema}
            for d in (tool.definition for tool in found)
        ]

    async def introduce(self, steps: Mapping[str, Step]) -> dict[str, str]:
        await self.services.toolbox.ready()
        specialists, about = await self.services.roster.refresh(), {}
        if not steps:
            return {name: found.description for name, found in specialists.items() if self.services.roster.offers(name)}
        for name, step in steps.items():
            found = await self.find(step.reference) if isinstance(step, Named) else step
            if not isinstance(found, Consultation):
                about[name] = await self._off_loop(partial(self._builder.description_of, step))
            elif found.label in specialists:
                about[name] = specialists[found.label].description
        return about

    @property
    def models(self) -> Sequence[str | None]:
        fallbacks = self.config.agents[FRONT_AGENT].fallback_models
        return [None, *(self.services.models.fallbacks if fallbacks is None else fallbacks)]
