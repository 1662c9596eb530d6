"""Memories and past runs as the graph's sources. A memory's text stays in SQL."""

from collections.abc import Iterable, Sequence

from app.core.encoding import digest
from app.db import learning, memories
from app.db.database import Database
from app.knowledge.graph.graph import Family
from app.knowledge.graph.schema import Edge, Node, Source
from app.knowledge.memory.history import Past, pasts
from app.knowledge.memory.memories import Memories
from app.knowledge.memory.memory import Entity, Memory, Viewer, concepts_in, folded


def entity_id(holder: str, name: str) -> str:
    return f"entity:{digest(holder, folded(name))}"


def _linked(node: Node, entities: Iterable[Entity], chat_id: str | None) -> tuple[list[Node], list[Edge]]:
    named = {}
    for entity in entities:  # it is found by its other names too
        title, data = (
            " / ".join([entity.name, *entity.also]),
            entity.model_dump(exclude={"name"}, exclude_defaults=True),
        )
        id = entity_id(node.holder, entity.name)
        named[id] = Node(id, node.holder, title, data)
    nodes = [node, *named.values()]
    edges = [Edge(node.id, id, "mentions") for id in named]
    if chat_id:
        nodes.append(chat := Node(f"chat:{digest(node.holder, chat_id)}", node.holder, chat_id, {}))
        edges.append(Edge(node.id, chat.id, "within"))
    return nodes, edges


def _version(updated_at: float, more: object = None) -> str:
    return f"{updated_at} {more and digest(more)}"


def of_memories(db: Database, kept: Memories) -> Family:
    def source(memory: Memory) -> Source:
        node = Node(f"memory:{memory.id}", memory.holder, "", {}, memory.updated_at)
        return Source(memory.id, _version(memory.updated_at), *_linked(node, memory.entities, memory.chat_id))

    async def versions() -> dict[str, str]:
        return {row.id: _version(row.updated_at) for row in await db.read(memories.VERSIONS)}

    async def sources(ids: Sequence[str]) -> list[Source]:
        return [source(memory) for memory in await kept.among(ids)]

    return Family(versions, sources, lambda: kept.changes)


def of_runs(db: Database, kept: Memories) -> Family:
    def source(past: Past) -> Source:
        holder, question = Viewer(past.owner).holder("owner"), kept.clean(past.question[:300])
        data = past.model_dump(include={"chat_id", "agent", "status", "feedback"}) | {
            "plan": [*map(kept.clean, past.plan)]
        }
        run = Node(
            f"run:{past.id}", holder, question, data | {"error": past.error and kept.clean(past.error)}, past.ended_at
        )
        nodes, edges = _linked(run, concepts_in(question), past.chat_id)
        calls = [
            Node(f"call:{past.id}:{n:02}", holder, tool, {"status": status}, past.ended_at)
            for n, (tool, status) in enumerate(past.calls)
        ]
        edges += [Edge(run.id, call.id, "made") for call in calls]
        return Source(past.id, _version(past.ended_at, past.feedback), nodes + calls, edges)

    async def versions() -> dict[str, str]:
        return {row.id: _version(row.updated_at, row.feedback) for row in await db.read(learning.RUN_VERSIONS)}

    async def sources(ids: Sequence[str]) -> list[Source]:
        return [source(past) for past in await pasts(db, ids)]

    return Family(versions, sources)
