"""Agents that are made from the tools of one server, or from the tools that have a capability."""

import asyncio
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import Any

from app.agents.builtins import TASK, hand_over
from app.core.errors import NotFound, nearest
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
    tools: Sequence[str] = ()
    server: str | None = None


class Roster:
    def __init__(self, toolbox: Toolbox, ready_made: Mapping[str, Specialist]) -> None:
        """Each that is `ready_made` gets the tools whose capability is its name."""
        self._toolbox, self._ready_made = toolbox, ready_made
        self.specialists: Mapping[str, Specialist] = {}
        self._made_from: object = None
        self._by_source: dict[str, tuple[object, dict[str, Specialist]]] = {}
        self._lock = asyncio.Lock()

    async def refresh(self) -> Mapping[str, Specialist]:
        if self._made_from is not self._toolbox.tools:
            async with self._lock:
                if self._made_from is not (tools := self._toolbox.tools):
                    self.specialists = await asyncio.to_thread(self._make, self._toolbox.sources)
                    self._made_from = tools
        return self.specialists

    def _make(self, sources: Mapping[str, Mapping[str, Tool]]) -> dict[str, Specialist]:
        made, known = {}, self._by_source
        for name, model in self._ready_made.items():
            if able := [t.name for tools in sources.values() for t in tools.values() if name in t.capabilities]:
                made[name] = Specialist(model.description, model.instructions, able)
        by_source = {
            prefix: known[prefix] if known.get(prefix, [None])[0] is tools else (tools, self._group(prefix, tools))
            for prefix, tools in sources.items()
        }
        self._by_source = by_source
        return {name: found for _, some in by_source.values() for name, found in some.items()} | made

    def _group(self, prefix: str, tools: Mapping[str, Tool]) -> dict[str, Specialist]:
        groups = group([tool for tool in tools.values() if self._ready_made.keys().isdisjoint(tool.capabilities)])
        made: dict[str, Specialist] = {}
        for found in groups:
            server, subjects = found.tools[0].server, ", ".join(found.subjects[:6]).replace("_", " ")
            stem = f"{prefix}_{(groups[1:] and ILLEGAL.sub('', found.subjects[0])[:24]) or 'tools'}"
            name = next(name for name in chain([stem], (f"{stem}_{n}" for n in count(2))) if name not in made)
            instructions = INSTRUCTIONS.format(subjects=subjects, server=server)
            made[name] = Specialist(f"{server}: {subjects}.", instructions, [t.name for t in found.tools], server)
        return made


@dataclass
class Consultations:
    roster: Roster
    step_for: Callable[[Specialist], Step]

    def step(self, name: str, among: Container[str] | None = None) -> Step:
        async def consult(run: Run, input: Any) -> Any:
            if not (known := run.recall("specialist")):  # a run keeps the group that it began with
                specialists = {n: s for n, s in (await self.roster.refresh()).items() if among is None or n in among}
                if name not in specialists:
                    raise NotFound(f"No specialist '{name}'. {nearest(name, specialists)}"[:1000])
                run.record("specialist", known := vars(specialists[name]))
            return await self.step_for(Specialist(**known))(run, input)

        return consult

    def tool(self, specialists: Mapping[str, Specialist]) -> Tool:
        async def consult(invocation: Invocation, name: str, task: str) -> Any:
            return await hand_over(ILLEGAL.sub("_", name), self.step(name, specialists), invocation, task)

        about = (
            "Give a task of several steps to a specialist, which has all the tools for one subject. "
            f"For one call, use the tool yourself. Specialists: {', '.join(_named(specialists))}."
        )
        return own_tool("hand_over", about, consult, {"specialist": TEXT, "task": TASK}, read_only=True, fixable=False)


def _named(specialists: Mapping[str, Specialist]) -> Iterator[str]:
    yield from (f"{name} ({found.description})" for name, found in specialists.items() if not found.server)
    yield from islice((name for name, found in specialists.items() if found.server), MOST_NAMED)
    if len(specialists) > MOST_NAMED:
        yield "and others, which a search for tools will name"
