"""Keeps the graph in step with its sources, writing only what differs, and answers the typed queries."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from app.core.encoding import Json, dumps, new_id
from app.knowledge.graph.cypher import FIELDS, Store
from app.knowledge.graph.schema import SHARED, Edge, Node, Source, check, kind_of

T = TypeVar("T")

RECEIPT = "source"
"""The kind of the node that is written last for a source, and whose mark is its version."""
WRITER = f"{RECEIPT}:writer"
"""In a store that replicas share, the node whose mark changes whenever another begins to write."""
AT_A_TIME = 20_000


def mark_of(value: Any) -> str:
    return hashlib.blake2b(dumps(value).encode(), digest_size=8).hexdigest()


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._owes_a_mark = False
        self._load()

    def _load(self) -> None:
        self._marks: dict[str, str] = {}
        self._sources: dict[str, str] = {}
        self._held = defaultdict[str, set[str]](set)
        for id, source, mark in self._store.marks():
            self._marks[id], self._sources[id] = mark, source
            self._held[source].add(id)

    def take_turn(self) -> bool:
        """Learn what other replicas have written since our last turn. False if the store has been emptied."""
        name, known = next((row[2] for row in self._store.get([WRITER])), ""), self._marks.get(WRITER, "")
        if name != known:
            self._load()
        self._owes_a_mark = True
        return bool(name or not known)

    def _announce(self) -> None:
        """Before the first write of a turn, so that even half of it is noticed."""
        if self._owes_a_mark:
            self._owes_a_mark = False
            self._write([_row(Node(WRITER, "", mark := new_id(), {}), "") | {"mark": mark}])

    def reconcile(self, family: str, versions: Mapping[str, str]) -> list[str]:
        """Drop the family's sources that are not among these, and give the keys of those that must be put."""
        if gone := [s for s in self._held if s.startswith(f"{family}/") and s.partition("/")[2] not in versions]:
            self._announce()
            self._delete([id for source in gone for id in self._held[source]])
            self._delete(self._store.orphans(SHARED))
            for source in gone:
                del self._held[source]
        return [key for key, version in versions.items() if self.version_of(family, key) != version]

    def version_of(self, family: str, key: str) -> str:
        return self._marks.get(f"{RECEIPT}:{family}/{key}", "")

    def put(self, family: str, given: Iterable[Sequence[Any]], linked: Container[str] = ()) -> None:
        """A crash leaves a source with no receipt, so it is put again. An edge to nothing is left out.

        The sources with the keys in `linked` have their edges as they should be.
        """
        sources = {
            f"{family}/{s[0]}": Source(s[0], s[1], [*map(Node._make, s[2])], [*map(Edge._make, s[3])]) for s in given
        }
        if sources:
            self._announce()
        rows, known = dict[str, Json](), [name for name in sources if self._held.get(name)]
        for name, source in sources.items():
            check(source.nodes, source.edges)
            for node in source.nodes:  # of a shared node, what says most is kept
                if kind_of(node.id) not in SHARED or node.data or not (node.id in self._marks or node.id in rows):
                    rows[node.id] = _row(node, "" if kind_of(node.id) in SHARED else name)
        self._delete([id for name in known for id in self._held[name] - rows.keys()])
        self._write(rows.values())
        relinked = {name: source for name, source in sources.items() if source.key not in linked}
        _in_batches(self._store.delete_edges, [name for name in known if name in relinked], 500)
        edges = [
            {"start": edge.start, "finish": edge.end, "kind": edge.kind, "source": name, "guessed": edge.guessed}
            for name, source in relinked.items()
            for edge in source.edges
            if edge.start in self._marks and edge.end in self._marks
        ]
        _in_batches(self._store.add_edges, edges, AT_A_TIME)
        receipts = (
            _row(Node(f"{RECEIPT}:{name}", "", "", {}), name) | {"mark": s.version} for name, s in sources.items()
        )
        self._write(receipts)
        if known and any(kind_of(node.id) in SHARED for source in sources.values() for node in source.nodes):
            self._delete(self._store.orphans(SHARED))

    def _write(self, rows: Iterable[Json]) -> None:
        differing = [row for row in rows if self._marks.get(row["id"]) != row["mark"]]
        _in_batches(self._store.change_nodes, [row for row in differing if row["id"] in self._marks], 1000)
        _in_batches(self._store.add_nodes, [row for row in differing if row["id"] not in self._marks], AT_A_TIME)
        for row in differing:
            self._marks[row["id"]], self._sources[row["id"]] = row["mark"], row["source"]
            self._held[row["source"]].add(row["id"])

    def _delete(self, ids: Iterable[str]) -> None:
        doomed = set(ids)
        _in_batches(self._store.delete_nodes, sorted(doomed, key=lambda id: kind_of(id) != RECEIPT), 1000)
        for id in doomed:
            del self._marks[id]
            self._held[self._sources.pop(id)].discard(id)

    def find(self, holders: list[str], kinds: list[str], part: str, limit: int) -> list[Json]:
        """By a part of the name, in any case. `^` stands for its start, and `$` for its end."""
        return [_view(row) for row in self._store.find(holders, kinds, part.casefold(), limit)]

    def get(self, holders: list[str], ids: list[str]) -> list[Json]:
        found = {row[0]: _view(row) for row in (self._store.get(ids) if ids else ()) if row[1] in holders}
        return [found[id] for id in ids if id in found]

    def walk(
        self, holders: list[str], ids: list[str], kinds: list[str], inward: bool, depth: int, limit: int
    ) -> list[Json]:
        """Nearest first, and sure before guessed. One that is reached only past a guess is a guess itself."""
        reached, frontier = dict[str, Json](), dict.fromkeys(ids, False)
        for distance in range(1, depth + 1):
            rows = self._store.around(list(frontier), kinds, inward=inward) if frontier and len(reached) < limit else []
            ordered = sorted(rows, key=lambda row: (row[2] or frontier[row[0]], -row[7], row[3]))
            for via, edge, guessed, *node in ordered:
                if node[1] in holders and node[0] not in reached and (node[0] not in ids or distance == 1):
                    found = {"via": via, "edge": edge, "guessed": guessed or frontier[via], "distance": distance}
                    reached[node[0]] = _view(node) | found
            frontier = {id: node["guessed"] for id, node in reached.items() if node["distance"] == distance}
        return list(reached.values())[:limit]


def _row(node: Node, source: str) -> Json:
    values = node.id, kind_of(node.id), source, node.holder, node.name, f"^{node.name.casefold()}$", dumps(node.data)
    return dict(zip(FIELDS, (*values, float(node.rank), mark_of(node)), strict=True))


def _view(row: Sequence[Any]) -> Json:
    id, _, name, data, rank = row
    return {"id": id, "kind": kind_of(id), "name": name, **json.loads(data)} | ({"rank": rank} if rank else {})


def _in_batches(work: Callable[[Sequence[T]], None], items: Sequence[T], size: int) -> None:
    for start in range(0, len(items), size):
        work(items[start : start + size])
