"""LadybugDB, in the data folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ladybug
import pyarrow as pa

from app.core.encoding import Json
from app.knowledge.graph.cypher import FIELDS, Store

COLUMNS = ", ".join(f"{field} {'DOUBLE' if field == 'rank' else 'STRING'}" for field in FIELDS)


class Graph(Store):
    def __init__(self, _url: str | None, folder: Path) -> None:
        limits = {"buffer_pool_size": 2**30, "max_db_size": 2**36, "max_num_threads": 2}
        self._connection = ladybug.Connection(ladybug.Database(folder / "graph.lbug", **limits))  # type: ignore[arg-type]
        self.run(f"CREATE NODE TABLE IF NOT EXISTS Node({COLUMNS}, PRIMARY KEY (id))")
        self.run("CREATE REL TABLE IF NOT EXISTS Edge(FROM Node TO Node, kind STRING, source STRING, guessed BOOL)")

    def run(self, statement: str, **values: Any) -> list[Sequence[Any]]:
        result: Any = self._connection.execute(statement, values)
        return list(result.get_all())

    def add_nodes(self, rows: Sequence[Json]) -> None:
        self.run("COPY Node FROM $rows", rows=pa.Table.from_pylist(rows))

    def add_edges(self, rows: Sequence[Json]) -> None:
        self.run("COPY Edge FROM $rows", rows=pa.Table.from_pylist(rows))
