"""FalkorDB. The graph is called `narthex`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from falkordb import FalkorDB

from app.knowledge.graph.cypher import Store


class Graph(Store):
    def __init__(self, url: str, _folder: Path) -> None:
        server = FalkorDB.from_url(url)
        self._graph = server.select_graph("narthex")
        server.config_set("RESULTSET_SIZE", -1)  # its own image cuts a result at 10,000 rows, in silence
        if not self.run("CALL db.indexes()"):
            self.run("CREATE INDEX FOR (n:Node) ON (n.id)")

    def run(self, statement: str, **values: Any) -> list[Sequence[Any]]:
        return list(self._graph.query(statement, values, timeout=0).result_set or ())
