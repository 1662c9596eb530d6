"""Agents that are made from the tools of one server, or from a profile and the tools that it works with."""

import asyncio
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, islice
from typing import Any

from app.agents.builtins import TASK, hand_over
from app.agents.profiles import Profile
from app.core.errors import NotFound, nearest
from app.core.roles import NO_ROLE, Role, cast
from app.core.run import Run, Step
from app.tools.groups import group
from app.tools.mcp.names import ILLEGAL
from app.tools.own import TEXT, own_tool
from app.tools.tool import Invocation, Tool
from app.tools.toolbox import Toolbox

MOST_NAMED = 100
INSTRUCTIONS = """\
You are a specialist in {subjects}, with tools of {server}. Do the task with them, and look up an id rather than guess \
it. Report what you did and found, with the names and ids that will be needed. Say so if your tools can't do it.\
"""


@dataclass(frozen=True)
class Specialist:
    description: str
    instructions: str
    tools: Sequence[str] | None = ()
    """None for all of the front agent's."""
    server: str | None = None
    skills: Sequence[str] = ()
    model: str | None = None


class Roster:
    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox
        self.profiles: Mapping[str, Profile] = {}
        self.specialists: Mapping[str, Specialist] = {}
        """Those that have their tools."""
        self._made_from: tuple[object, object] = None, None
        self._by_source: dict[str, tuple[object, dict[str, Specialist]]] = {}
        self._lock = asyncio.Lock()

    @property
    def _stale(self) -> bool:
        return self._made_from[0] is not self._toolbox.tools or self._made_from[1] is not self.profiles

    async def refresh(self) -> Mapping[str, Specialist]:
        if self._stale:
            async with self._lock:
                if self._stale:
                    tools, profiles = self._toolbox.tools, self.profiles
                    self.specialists = await asyncio.to_thread(self._make, tools, self._toolbox.sources)
                    self._made_from = tools, profiles
        return self.specialists

    async def find(self, name: str, among: Container[str] | None = None) -> Specialist:
        await self._toolbox.ready()
        specialists = {n: found for n, found in (await self.refresh()).items() if among is None or n in among}
        if name in specialists:
            return specialists[name]
        if name in self.profiles and (lack := await asyncio.to_thread(self.lack_of, name)):
            raise NotFound(f"The specialist '{name}' is not available, as it needs {lack}.")
        raise NotFound(f"No specialist '{name}'. {nearest(name, specialists)}"[:1000])

    def lack_of(self, name: str) -> str | None:
        return self.profiles[name].lacks(self._toolbox.tools.values(), self._toolbox.equipment.has_program)

    def offers(self, name: str) -> bool:
        return name not in self.profiles or self.profiles[name].offered

    def _make(self, tools: Mapping[str, Tool], sources: Mapping[str, Mapping[str, Tool]]) -> dict[str, Specialist]:
        made, known, able = {}, self._by_source, [tool for tool in tools.values() if tool.capabilities]
        for name, profile in self.profiles.items():
            if not profile.lacks(able, self._toolbox.equipment.has_program):
                names = None if profile.all_tools else [tool.name for tool in profile.tools_among(able)]
                made[name] = Specialist(
                    profile.description, profile.instructions, names, None, profile.skills, profile.model
                )
        by_source = {
            prefix: known[prefix] if known.get(prefix, [None])[0] is tools else (tools, self._group(prefix, tools))
            for prefix, tools in sources.items()
        }
        self._by_source = by_source
        return {name: found for _, some in by_source.values() for name, found in some.items()} | made

    def _group(self, prefix: str, tools: Mapping[str, Tool]) -> dict[str, Specialist]:
        """A tool whose capability is a profile's name is left to that specialist."""
        groups = group([tool for tool in tools.values() if self.profiles.keys().isdisjoint(tool.capabilities)])
        made: dict[str, Specialist] = {}
        for found in groups:
            server, subjects = found.tools[0].server, ", ".join(found.subjects[:6]).replace("_", " ")
            stem = f"{prefix}_{(groups[1:] and ILLEGAL.sub('', found.subjects[0])[:24]) or 'tools'}"
            name = next(name for name in chain([stem], (f"{stem}_{n}" for n in count(2))) if name not in made)
            instructions = INSTRUCTIONS.format(subjects=subjects, server=server)
            made[name] = Specialist(f"{server}: {subjects}.", instructions, [t.name for t in found.tools], server)
        return made


@dataclass(frozen=True)
class Consultation:
    """A specialist as a step."""

    consultations: "Consultations"
    label: str
    among: Container[str] | None = None
    role: Role = NO_ROLE

    def cast(self, role: Role) -> Step:
        return replace(self, role=role)

    async def __call__(self, run: Run, input: Any) -> Any:
        if not (known := run.recall("specialist")):  # a run keeps the prompt and the tools that it began with
            known = vars(await self.consultations.roster.find(self.label, self.among))
            run.record("specialist", known)
        return await cast(self.consultations.step_for(self.label, Specialist(**known)), self.role)(run, input)


@dataclass
class Consultations:
    roster: Roster
    step_for: Callable[[str, Specialist], Step]
    offered: Callable[[str], bool]
    """Whether the operator lets the front agent use this specialist."""
    planning: Callable[[Mapping[str, Step]], list[Tool]]
    """The tools with which it plans for these specialists."""

    def tools(self, specialists: Mapping[str, Specialist]) -> list[Tool]:
        async def consult(invocation: Invocation, name: str, task: str) -> Any:
            return await hand_over(ILLEGAL.sub("_", name), Consultation(self, name, specialists), invocation, task)

        about = (
            "Give a task of several steps to a specialist. For one call, use the tool yourself. "
            f"Specialists: {', '.join(self._named(specialists))}."
        )
        tool = own_tool("hand_over", about, consult, {"specialist": TEXT, "task": TASK}, read_only=True, fixable=False)
        return [tool, *self.planning({name: Consultation(self, name, specialists) for name in specialists})]

    def _named(self, specialists: Mapping[str, Specialist]) -> Iterator[str]:
        for name, found in specialists.items():
            if not found.server:
                profile = self.roster.profiles.get(name)
                yield name if profile and profile.self_evident else f"{name} ({found.description})"
        of_servers = [name for name, found in specialists.items() if found.server]
        yield from islice(of_servers, MOST_NAMED)
        if len(of_servers) > MOST_NAMED:
            yield "and others, which a search for tools will name"
