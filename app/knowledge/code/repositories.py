"""The folders whose code is in the graph, and the questions that can be asked of it."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from app.core.encoding import Json, digest
from app.core.errors import Conflict, Invalid, NotFound, nearest
from app.core.loading import importing
from app.db import learning
from app.db.database import Database
from app.db.writer import Write
from app.knowledge.graph.graph import Graph

if TYPE_CHECKING:
    from app.knowledge.embedder import Embedder
    from app.knowledge.recall import Recall

logger = logging.getLogger(__name__)

CODE = ("code",)
CALLERS, AFFECTS = ("calls",), ("calls", "inherits", "imports")
CLOSE = 0.3


def holder_of(owner: str) -> str:
    return digest("code", owner)[:8]


class Repositories:
    _db: Database

    def __init__(
        self, graph: Graph, embedder: Callable[[], Awaitable["Embedder"]], on_change: Callable[[], None]
    ) -> None:
        self._graph, self._embedder, self._on_change = graph, embedder, on_change
        self.paths = defaultdict[str, dict[str, str]](dict)
        """By owner and name."""
        self.changes = 0
        self._described: dict[str, tuple[list[str], Recall, Embedder | None]] = {}
        self._describing: dict[str, asyncio.Task[None]] = {}
        graph.restore_code = self._restore

    async def open(self, db: Database) -> None:
        self._db, self._revisions = db, db.revisions
        self._revisions.follow("code", self._reload)
        await self._reload(())

    async def _reload(self, changed: Sequence[str]) -> None:
        rows = await self._db.read(learning.REPOSITORIES) if self._graph.exists else []
        self.paths |= {owner: {} for owner in changed}
        for row in rows:
            self.paths[row.owner][row.name] = row.path
        self._graph.outdate_code()
        for owner in changed:
            self._changed(owner)
        self._on_change()

    async def of(self, owner: str) -> dict[str, str]:
        """Their folders by name, whichever replica indexed them."""
        await self._revisions.catch_up()
        return dict(self.paths.get(owner, {}))

    async def _restore(self) -> None:
        for owner, paths in [(owner, dict(paths)) for owner, paths in self.paths.items()]:
            for name, path in paths.items():
                if (
                    self._db.shared
                    and (row := await self._db.first(learning.FACTS, whose=owner, called=name))
                    and row[0]
                ):
                    await self._graph.call("code", "adopt", holder_of(owner), path, row.facts)
                elif not await asyncio.to_thread(Path(path).is_dir):
                    logger.warning("%s is gone. Index it where it is now, or delete its repository.", path)
            if paths or self._db.shared:
                await self._graph.call("code", "index", holder_of(owner), paths, [])

    async def _ask(self, method: str, owner: str, *arguments: object) -> Any:
        """In a cluster, after this replica's worker has been given what the others have parsed."""
        return await self._graph.ask(CODE * self._db.shared, "code", method, holder_of(owner), *arguments)

    async def index(self, owner: str, path: str, name: str | None) -> Json:
        await self._revisions.catch_up()
        folder = await asyncio.to_thread(_folder, path)
        name = name or next((known for known, its in self.paths[owner].items() if its == str(folder)), folder.name)
        known = self.paths[owner].get(name)
        if known and known != str(folder) and await asyncio.to_thread(Path(known).is_dir):
            raise Conflict(f"name: '{name}' is {known} already. Give another name, or delete that one.")
        reports, facts = await self._ask("scan", owner, self.paths[owner] | {name: str(folder)}, name, self._db.shared)
        if (known := self.paths[owner].get(name)) != str(folder) or facts:
            self.paths[owner][name] = str(folder)
            await self._revisions.write(
                "code",
                [owner],
                Write(learning.DELETE_REPOSITORY, {"whose": owner, "called": name}),
                Write(learning.ADD_REPOSITORY, {"owner": owner, "name": name, "path": str(folder), "facts": facts}),
            )
            if known and known != str(folder):
                await self._ask("forget", owner, known)
        self._changed(owner)
        return {"name": name, "path": str(folder), **reports[name]}

    async def delete(self, owner: str, name: str) -> None:
        if not (path := (await self.of(owner)).get(name)):
            raise NotFound(f"No repository '{name[:100]}'. {nearest(name[:100], self.paths[owner])}")
        rest = {other: its for other, its in self.paths[owner].items() if other != name}
        await self._ask("index", owner, rest, [])
        await self._ask("forget", owner, path)
        await self._revisions.write(
            "code", [owner], Write(learning.DELETE_REPOSITORY, {"whose": owner, "called": name})
        )
        self.paths[owner].pop(name, None)
        self._changed(owner)

    def _changed(self, owner: str) -> None:
        self.changes += 1
        self._on_change()
        if earlier := self._describing.pop(owner, None):
            earlier.cancel()

    async def _describe(self, owner: str) -> None:
        """The cache has the vectors of what has not changed."""
        try:
            texts = await self._ask("described", owner, self.paths[owner])
            recall = (await importing(lambda: import_module("app.knowledge.recall"))).Recall()
            await asyncio.to_thread(recall.add, texts.values())
            self._described[owner] = list(texts), recall, None
            if texts:
                embedder = await self._embedder()
                recall.place(range(len(texts)), await embedder.documents(list(texts.values())))
                self._described[owner] = list(texts), recall, embedder
        except Exception as error:
            logger.warning("Symbols are found only by their words: %r", error)

    def describe_soon(self, owner: str) -> asyncio.Task[None]:
        self._describing[owner] = self._describing.get(owner) or asyncio.create_task(self._describe(owner))
        return self._describing[owner]

    async def _named(self, owner: str, name: str) -> list[Json]:
        """By its id, its whole name, or the end of its name or path."""
        holders = [holder_of(owner)]
        found = await self._graph.get(CODE, holders, [name])
        for part in (f"^{name}$", f".{name}$", f"/{name}$"):
            found = found or await self._graph.find(CODE, holders, ["symbol", "file"], part, 50)
        return [node for node in found if node["name"].endswith(name)] or found

    async def search(self, owner: str, text: str, limit: int) -> list[Json]:
        """Those of that name, those with it in their name, and then those whose description is close to it."""
        if not await self.of(owner):
            return []
        found = await self._named(owner, text)
        found += await self._graph.find(CODE, [holder_of(owner)], ["symbol"], text, limit)
        if len(found) < limit:
            await asyncio.wait([self.describe_soon(owner)], timeout=2)
            if described := self._described.get(owner):
                ids, recall, embedder = described
                ranked = await asyncio.to_thread(
                    recall.rank, text, await embedder.query(text) if embedder else None, CLOSE
                )
                found += await self._graph.get(CODE, [holder_of(owner)], [ids[n] for n, _ in ranked[:limit]])
        return list({node["id"]: node for node in found}.values())[:limit]

    async def affected(self, owner: str, name: str, depth: int, limit: int, kinds: tuple[str, ...]) -> list[Json]:
        """What leads to those of that name. For more than calls, each stands for all that it defines too."""
        if not (named := await self._named(owner, name) if await self.of(owner) else []):
            raise NotFound(f"No symbol or file '{name[:100]}' is indexed. Search for it first.")
        inner = (
            await self._graph.walk([holder_of(owner)], named, ["defines"], inward=False, depth=2) if kinds[1:] else []
        )
        found = await self._graph.walk(
            [holder_of(owner)], named + inner, kinds, inward=True, depth=depth, limit=limit + len(inner)
        )
        own = {node["id"] for node in inner}
        return [node for node in found if node["id"] not in own][:limit]

    def close(self) -> None:
        for task in self._describing.values():
            task.cancel()


def _folder(path: str) -> Path:
    if "\0" in path or not Path(path).is_absolute() or not (folder := Path(path).resolve()).is_dir() or not folder.name:
        raise Invalid(f"path: {path[:200]!r} is not the full path of a folder that the gateway can see.")
    return folder
