"""Neo4j. The URL has the user and the password, and its path names the database."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from neo4j import GraphDatabase

from app.knowledge.graph.cypher import Store


class Graph(Store):
    def __init__(self, url: str, _folder: Path) -> None:
        parts = urlsplit(url)
        auth = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
        address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self._driver = GraphDatabase.driver(address, auth=auth, telemetry_disabled=True)
        self._database = parts.path.strip("/") or None
        self.run("CREATE CONSTRAINT narthex_id IF NOT EXISTS FOR (n:Node) REQUIRE n.id IS UNIQUE")

    def run(self, statement: str, **values: Any) -> list[Sequence[Any]]:
        return [list(row) for row in self._driver.execute_query(statement, values, database_=self._database).records]
