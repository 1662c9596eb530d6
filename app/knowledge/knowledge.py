"""Memories, past runs, documents and code together, and the views that cross them."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Literal

from app.core.encoding import Json
from app.core.run import Run
from app.core.settings import Settings
from app.db.database import Database
from app.knowledge.code.repositories import CODE, Repositories, holder_of
from app.knowledge.documents.document import Query
from app.knowledge.documents.documents import Documents
from app.knowledge.graph.graph import Graph
from app.knowledge.memory.memories import Memories
from app.knowledge.memory.memory import Note, Viewer, folded
from app.knowledge.memory.projections import of_memories, of_runs
from app.knowledge.memory.recalling import Recalling

if TYPE_CHECKING:
    from app.knowledge.embedder import Embedder

View = Literal["semantic", "temporal", "causal", "entity"]


class Knowledge:
    db: Database

    def __init__(
        self,
        settings: Settings,
        documents: Documents,
        embedder: Callable[[], Awaitable["Embedder"]],
        redact: Callable[[str], str],
        on_code_change: Callable[[], None],
    ) -> None:
        self.documents, self.graph = documents, Graph(settings, redact)
        self.memories = Memories(redact, self.graph.forget_soon)
        self.recalling = Recalling(self.memories, embedder)
        self.code = Repositories(self.graph, embedder, on_code_change)

    @asynccontextmanager
    async def open(self, db: Database) -> AsyncIterator[None]:
        self.db = db
        self.graph.open(db)
        await self.memories.open(db)
        await self.code.open(db)
        self.graph.families |= {"memories": of_memories(db, self.memories), "runs": of_runs(db, self.memories)}
        try:
            yield
        finally:
            self.recalling.close()
            self.code.close()
            await self.graph.close()

    def viewer_of(self, run: Run) -> Viewer | None:
        """None where there is no memory."""
        person = run.frontend.person
        return Viewer(run.owner, person, run.chat_id) if self.memories.spec.enabled and person is not None else None

    def holders_for(self, viewer: Viewer) -> list[str]:
        return [*viewer.holders, holder_of(viewer.owner)]

    async def learn(self, viewer: Viewer, subject: str, lesson: str, *, went_well: bool) -> None:
        """A failure is the more worth knowing."""
        note = Note(text=lesson[:1000], subject=subject, importance=0.3 if went_well else 0.6, asked=False)
        await self.memories.remember(viewer, note, "lesson")

    async def causal(self, viewer: Viewer, text: str, limit: int) -> list[Json]:
        """The latest runs whose question has this in it, or that called such a tool, each with its calls."""
        holders, graph = [viewer.holder("owner")], self.graph
        found = await graph.find(["runs"], holders, ["run", "call"], text, limit * 5)
        ids = dict.fromkeys(f"run:{node['id'].split(':')[1]}" for node in found)
        runs = await graph.get((), holders, list(ids)[:limit])
        calls = sorted(
            await graph.walk(holders, runs, ["made"], inward=False, limit=10**5), key=lambda call: call["id"]
        )
        for run in runs:
            run["calls"] = [
                {"tool": call["name"], "status": call["status"]} for call in calls if call["via"] == run["id"]
            ]
        return [
            {"run_id": run.pop("id")[4:], "question": run.pop("name"), "ended_at": run.pop("rank")} | run
            for run in runs
        ]

    async def entity(self, viewer: Viewer, name: str, limit: int) -> Json:
        """What mentions a name and in which chats, and the passages and symbols that have it."""
        graph, holders, about = self.graph, self.holders_for(viewer), ["memories", "runs"]
        entities = await graph.find(about, holders, ["entity"], folded(name), limit)
        mentions = await graph.walk(holders, entities, ["mentions"], inward=True)
        chats = await graph.walk(holders, mentions[: 10 * limit], ["within"], inward=False, limit=limit)
        ids = [node["id"].partition(":")[2] for node in mentions if node["kind"] == "memory"][:limit]
        hits = await self.documents.search(
            viewer.owner, Query(text=name, strategy="lexical", limit=limit), viewer.chat_id
        )
        has_code = self.code.paths.get(viewer.owner)
        return {
            "entities": [{"name": node["name"], "type": node.get("type", "concept")} for node in entities],
            "memories": [{"id": memory.id, "text": memory.text} for memory in await self.memories.among(ids)],
            "runs": [
                {"run_id": node["id"][4:], "question": node["name"]} for node in mentions if node["kind"] == "run"
            ][:limit],
            "chats": list(dict.fromkeys(chat["name"] for chat in chats)),
            "documents": list(dict.fromkeys(hit.source for hit in hits)),
            "symbols": await graph.find(CODE, holders, ["symbol"], f"{name}$", limit) if has_code else [],
        }
