"""A graph store. Its statements are fixed and their values are bound, so no text from outside is ever run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from app.core.encoding import Json
from app.knowledge.working import WorkFailed

FIELDS = ("id", "kind", "source", "holder", "name", "folded", "data", "rank", "mark")
SHOWN = "n.id, n.holder, n.name, n.data, n.rank"
SET = ", ".join(f"n.{field} = r.{field}" for field in FIELDS[1:])
LINKED = "UNWIND $rows AS r MATCH (a:Node {id: r.start}) MATCH (b:Node {id: r.finish})"


class Store(ABC):
    @abstractmethod
    def run(self, statement: str, **values: Any) -> list[Sequence[Any]]: ...

    def add_nodes(self, rows: Sequence[Json]) -> None:
        self.run(f"UNWIND $rows AS r CREATE (n:Node {{id: r.id}}) SET {SET}", rows=rows)

    def add_edges(self, rows: Sequence[Json]) -> None:
        self.run(f"{LINKED} CREATE (a)-[:Edge {{kind: r.kind, source: r.source, guessed: r.guessed}}]->(b)", rows=rows)

    def change_nodes(self, rows: Sequence[Json]) -> None:
        self.run(f"UNWIND $rows AS r MATCH (n:Node {{id: r.id}}) SET {SET}", rows=rows)

    def delete_nodes(self, ids: Sequence[str]) -> None:
        self.run("UNWIND $ids AS id MATCH (n:Node {id: id}) DETACH DELETE n", ids=ids)

    def delete_edges(self, sources: Sequence[str]) -> None:
        self.run("MATCH (:Node)-[e:Edge]->(:Node) WHERE e.source IN $sources DELETE e", sources=sources)

    def marks(self) -> list[Sequence[Any]]:
        return self.run("MATCH (n:Node) RETURN n.id, n.source, n.mark")

    def orphans(self, kinds: Sequence[str]) -> list[str]:
        found = self.run(
            "MATCH (n:Node) WHERE n.kind IN $kinds AND NOT (:Node)-[:Edge]->(n) RETURN n.id", kinds=[*kinds]
        )
        return [id for (id,) in found]

    def find(self, holders: Sequence[str], kinds: Sequence[str], part: str, limit: int) -> list[Sequence[Any]]:
        """Those whose folded name has this in it, the highest ranked first."""
        found = "MATCH (n:Node) WHERE n.kind IN $kinds AND n.holder IN $holders"
        found += " AND ($part = '' OR n.folded CONTAINS $part)"  # in LadybugDB, no text contains the empty one
        ordered = f"RETURN {SHOWN} ORDER BY n.rank DESC, n.id LIMIT $most"
        return self.run(f"{found} {ordered}", kinds=kinds, holders=holders, part=part, most=limit)

    def get(self, ids: Sequence[str]) -> list[Sequence[Any]]:
        return self.run(f"UNWIND $ids AS id MATCH (n:Node {{id: id}}) RETURN {SHOWN}", ids=ids)

    def around(self, ids: Sequence[str], kinds: Sequence[str], *, inward: bool) -> list[Sequence[Any]]:
        """Each row is one of the ids, the edge's kind, whether it is guessed, and the node at its other end."""
        path = f"(a:Node {{id: id}}){'<-[e:Edge]-' if inward else '-[e:Edge]->'}(n:Node)"
        found = f"UNWIND $ids AS id MATCH {path} WHERE e.kind IN $kinds"
        return self.run(f"{found} RETURN a.id, e.kind, e.guessed, {SHOWN}", ids=ids, kinds=kinds)


def open_graph(kind: str, url: str | None, folder: Path) -> Store:
    try:
        store: Store = import_module(f"{__package__}.{kind}").Graph(url, folder)
    except ImportError as error:
        raise WorkFailed(f"{error.name} is not installed. Install narthex[{kind}]") from None
    return store
