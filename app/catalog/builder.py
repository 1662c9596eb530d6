"""Builds each named step once, after all that it names, and checks that their types fit. Its methods block."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from app.agents.builtins import delegate
from app.agents.specialists import Consultation
from app.agents.step import AgentStep
from app.catalog.agents import Agents
from app.catalog.plugins import Shelf
from app.catalog.reader import Reader
from app.catalog.specs import SHELVED, Config
from app.core.encoding import Json
from app.core.errors import nearest
from app.core.run import Step
from app.flow.checking import Checker, Misfit, Signature
from app.flow.flow import Flow, Place
from app.flow.leaves import Named, Typed
from app.flow.schemas import ANY, TEXT, inlined
from app.tools.tool import OWN_PREFIX, Tool
from app.tools.toolbox import Equipment


class Built(NamedTuple):
    step: Step
    signature: Signature
    description: str


class Builder:
    def __init__(
        self,
        config: Config,
        folder: Path,
        shelf: Shelf,
        agents: Agents,
        equipment: Equipment | None,
        offered: Container[str],
    ) -> None:
        """With no `equipment`, any name may be a tool's or a server's specialist's."""
        self._config, self._folder, self._shelf, self._agents = config, folder, shelf, agents
        self._equipment, self._offered = equipment, offered
        self.built: dict[str, Built] = {}
        self._under_way: list[str] = []
        self.checker = Checker(self._signature_of, self._arguments_of)

    def build(self, name: str) -> Built:
        """A ValueError is about the name itself, and a Misfit about what it names."""
        if name not in self.built:
            if name in self._under_way:
                raise ValueError(
                    f"there is a cycle: {' -> '.join([*self._under_way[self._under_way.index(name) :], name])}"
                )
            self._under_way.append(name)
            try:
                self.built[name] = self._build(name)
            finally:
                self._under_way.pop()
        return self.built[name]

    def _build(self, name: str) -> Built:
        config, shelf, bare = self._config, self._shelf, name.removeprefix(SHELVED)
        if name in config.agents:
            return self._agent(name)
        if name in config.flows:  # it may use the shelved one whose name it has taken
            reader = Reader(
                shelf.operators, lambda used: SHELVED * (used == name and shelf.has(used)) + used, self._folder
            )
            return self._flow(reader.read(config.flows[name], ("flows", name)), ("flows", name))
        if bare in config.specialists or bare in shelf.specialists:
            about = (config.specialists.get(bare) or shelf.specialists[bare]).description
            return Built(Consultation(self._agents.consultations, bare), Signature(ANY, TEXT), about)
        if bare in shelf.flows:
            written, place = shelf.flows[bare], (SHELVED, bare)
            reader = Reader(shelf.operators, lambda used: SHELVED * shelf.has(used) + used, None)
            return self._flow(written if callable(written) else reader.read(written, place), place)
        if self._equipment and not self._equipment.may_have(bare):
            known = [*config.agents, *config.flows, *config.specialists, *shelf.flows, *shelf.specialists]
            raise ValueError(f"no agent or flow '{name}'. {nearest(name, known)}")
        return Built(Consultation(self._agents.consultations, bare), Signature(ANY, TEXT), "")

    def _agent(self, name: str) -> Built:
        spec, delegates = self._config.agents[name], []
        for position, other in enumerate(spec.delegates):
            with at(("agents", name, "delegates", position)):
                delegates.append(self.as_tool(other, Named(other)))
        step = self._agents.build(name, delegates)
        if isinstance(step, AgentStep):
            return Built(step, Signature(ANY, inlined(spec.output_schema) or _gives(step.agent)), spec.description)
        built = self._flow(step, ("agents", name, "python"))
        return built._replace(description=spec.description or built.description)

    def _flow(self, step: Step, place: Place) -> Built:
        return Built(step, self.checker.signature(step, place), self.description_of(step))

    def description_of(self, step: Step) -> str:
        if isinstance(step, Flow):
            wraps = step.operator.name in ("ask", "step")
            return step.description or (self.description_of(step.first) if wraps else "")
        return (
            self.build(step.reference).description
            if isinstance(step, Named) and isinstance(step.reference, str)
            else ""
        )

    def as_tool(self, name: str, step: Step) -> Tool:
        return delegate(name, self.description_of(step), step, self.checker.takes(step))

    def _signature_of(self, reference: Any) -> Signature:
        return self.build(reference).signature if isinstance(reference, str) else Signature(ANY, _gives(reference))

    def _arguments_of(self, tool: str) -> Json:
        """Only the gateway's own tools are known before the servers have connected."""
        if not self._equipment or self._equipment.may_have(tool) or tool in self._offered:
            return ANY
        if found := (own := {known.name: known for known in self._equipment.own}).get(tool):
            return found.definition.parameters_json_schema
        if tool.startswith(f"{OWN_PREFIX}_") and not self._equipment.workspace:
            raise ValueError(
                f"there is no tool '{tool}' while narthex.yaml has no `workspace`, or for speech no `media.voice`"
            )
        raise ValueError(f"no tool '{tool}', nor a server that could have it. {nearest(tool, own)}")


@contextmanager
def at(place: Place) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Misfit(place, str(error)) from None


def _gives(agent: Any) -> Json:
    return Typed(agent.output_type).schema if isinstance(agent.output_type, type) else ANY
