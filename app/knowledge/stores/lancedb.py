"""LanceDB, in the data folder."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from lancedb.index import IvfSq

from app.knowledge.lexical import Floats
from app.knowledge.spec import DocumentsSpec
from app.knowledge.stores.lance_table import LanceTable, connect
from app.knowledge.stores.store import FIELDS, Entry, Ranking, Scope

INDEXED_FROM = 5000  # rows. Fewer are searched exactly.
EFFORT = 0.5


class Vectors:
    def __init__(self, _spec: DocumentsSpec, folder: Path) -> None:
        self._db = connect(folder)
        self._tables = {name: LanceTable(self._db.open_table(name), FIELDS) for name in self._db.list_tables().tables}

    def spaces(self) -> Sequence[str]:
        return list(self._tables)

    def create(self, space: str, size: int) -> None:
        fields = [*((name, pa.string()) for name in Entry._fields), ("vector", pa.list_(pa.float32(), size))]
        self._tables[space] = LanceTable(self._db.create_table(space, schema=pa.schema(fields)), FIELDS)

    def add(self, space: str, entries: Sequence[Entry], vectors: Floats) -> None:
        columns = [*map(pa.array, zip(*entries, strict=True))]
        columns.append(pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]))
        self._tables[space].table.add(pa.table(columns, [*Entry._fields, "vector"]))

    def nearest(self, space: str, vector: Floats, scope: Scope, limit: int) -> Ranking:
        table = self._tables[space]
        query = table.table.search(vector).distance_type("cosine").search_effort(EFFORT).refine_factor(1)
        return [(row["id"], 1 - row["_distance"]) for row in table.rows(query, scope, ["id", "_distance"], limit)]

    def delete(self, space: str, documents: Sequence[str]) -> None:
        self._tables[space].delete(documents)

    def tidy(self, space: str, *, purge: bool) -> None:
        table = self._tables[space]
        large = table.table.count_rows() >= INDEXED_FROM
        table.tidy({"vector": IvfSq("cosine", target_partition_size=1024)} if large else {}, rebuild=purge)

    def drop(self, space: str) -> None:
        del self._tables[space]
        self._db.drop_table(space)

    def close(self) -> None:
        self._tables.clear()
