"""The agents, peers, skills and tools as a part of the graph."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from app.catalog.catalog import Catalog
from app.core.encoding import Json, digest
from app.knowledge.code.repositories import CODE, holder_of
from app.knowledge.graph.graph import Family
from app.knowledge.graph.schema import GATEWAY, Edge, Node, Source
from app.tools.skills import choose

if TYPE_CHECKING:
    from app.catalog.library import Library

REGISTRY = ("registry",)


def of_the_registry(library: "Library") -> Family:
    def stamp() -> object:
        return (
            library.catalog,
            library.toolbox.tools,
            library.services.roster.specialists,
            library.knowledge.code.changes,
        )

    async def versions() -> dict[str, str]:
        return {"all": digest(library.read_at, id(library.toolbox.tools), library.knowledge.code.changes)}

    async def sources(_keys: Sequence[str]) -> list[Source]:
        nodes, edges = _members(library)
        return [Source("all", (await versions())["all"], nodes, edges + await _implementations(library))]

    return Family(versions, sources, stamp)


def _members(library: "Library") -> tuple[list[Node], list[Edge]]:
    catalog, tools, skills = library.catalog, library.toolbox.tools, library.toolbox.equipment.skills
    agents, specialists = catalog.config.agents, library.services.roster.specialists

    def id_of(name: str) -> str:
        return f"{'peer' if name in agents and agents[name].a2a else 'agent'}:{name}"

    about = {id_of(name): one.description for name, one in specialists.items()}
    about |= {id_of(name): description for name, description in catalog.listed.items()}
    about |= {f"skill:{name}": skill.description for name, skill in skills.items()}
    about |= {f"tool:{name}": tool.definition.description or "" for name, tool in tools.items()}
    used = {name: [f"tool:{tool}" for tool in one.tools or ()] for name, one in specialists.items()}
    for name, step in catalog.agent_steps.items():
        used[name] = [*(f"tool:{tool}" for tool in step.kit().usable), *map(id_of, agents[name].delegates)]
        used[name] += [f"skill:{skill}" for skill in choose(skills, step.wishes.skills)]
    nodes = [Node(id, GATEWAY, id.partition(":")[2], {"description": text[:300]}) for id, text in about.items()]
    return nodes, [Edge(id_of(name), id, "uses") for name, ids in used.items() for id in ids]


async def _implementations(library: "Library") -> list[Edge]:
    """A function with a tool's own name is guessed to be that tool."""
    knowledge, edges = library.knowledge, list[Edge]()
    named = {tool.own_name: name for name, tool in library.toolbox.tools.items() if tool.own_name}
    for owner, paths in list(knowledge.code.paths.items()):
        found = await knowledge.graph.call("code", "functions", holder_of(owner), paths, list(named)) if paths else []
        edges += [Edge(f"tool:{named[own]}", id, "implemented_by", guessed=True) for own, id in found]
    return edges


async def specialists_for(catalog: Catalog, task: str, limit: int) -> list[Json]:
    """Those who have the tools that best fit the task, the most specialised first."""
    toolbox, roster = catalog.services.toolbox, catalog.services.roster
    await toolbox.ready()
    await roster.refresh()
    graph, scores, through = catalog.knowledge.graph, dict[str, float](), dict[str, list[str]]()
    best = await toolbox.search.rank(task, toolbox.tools, 10)
    for rank, tool in enumerate(await graph.get((*CODE, *REGISTRY), [GATEWAY], [f"tool:{tool.name}" for tool in best])):
        for agent in await graph.walk([GATEWAY], [tool], ["uses"], inward=True):
            scores[agent["name"]] = scores.get(agent["name"], 0) + 1 / (rank + 1)
            through.setdefault(agent["name"], []).append(tool["name"])
    specialists = roster.specialists
    ordered = sorted(filter(catalog.has, scores), key=lambda name: (name not in specialists, -scores[name]))
    return [{"name": name, "tools": through[name]} for name in ordered[:limit]]
