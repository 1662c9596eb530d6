"""PostgreSQL with pgvector 0.8 or later: a table for each space."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from psycopg_pool import ConnectionPool

from app.core.encoding import dumps
from app.knowledge.lexical import Floats
from app.knowledge.spec import DocumentsSpec
from app.knowledge.stores.store import FIELDS, Entry, Ranking, Scope

# Without the first, a filter would be applied to the nearest few and could leave none.
OPTIONS = "-c hnsw.iterative_scan=strict_order -c hnsw.ef_search=200"
LONGEST_INDEXED = 2000


class Vectors:
    def __init__(self, spec: DocumentsSpec, _folder: Path) -> None:
        given = {"autocommit": True, "options": OPTIONS}
        check = ConnectionPool.check_connection
        self._pool = ConnectionPool(
            str(spec.url), kwargs=given, min_size=0, max_size=4, timeout=10, check=check, open=True
        )

    def _run(self, statement: str, *values: Any) -> list[Any]:
        with self._pool.connection() as connection:
            cursor = connection.execute(statement.encode(), values or None)
            return list(cursor) if cursor.description else []

    def spaces(self) -> Sequence[str]:
        return [name for (name,) in self._run("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")]

    def create(self, space: str, size: int) -> None:
        statements = [
            "CREATE EXTENSION IF NOT EXISTS vector",
            f"CREATE TABLE {space} (id text, owner text, collection text, document text, vector vector({size}))",
            *(f"CREATE INDEX ON {space} ({field})" for field in FIELDS),
            *[f"CREATE INDEX ON {space} USING hnsw (vector vector_cosine_ops)"] * (size <= LONGEST_INDEXED),
        ]
        self._run("; ".join(statements))

    def add(self, space: str, entries: Sequence[Entry], vectors: Floats) -> None:
        with (
            self._pool.connection() as connection,
            connection.cursor().copy(f"COPY {space} FROM STDIN".encode()) as copy,
        ):
            for entry, vector in zip(entries, vectors, strict=True):
                copy.write_row((*entry, dumps(vector.tolist())))

    def nearest(self, space: str, vector: Floats, scope: Scope, limit: int) -> Ranking:
        found = f"SELECT id, vector <=> %s::vector AS distance FROM {space} WHERE {scope.field} = ANY(%s)"
        rows = self._run(f"{found} ORDER BY distance LIMIT %s", dumps(vector.tolist()), list(scope.keys), limit)
        return [(id, 1 - distance) for id, distance in rows]

    def delete(self, space: str, documents: Sequence[str]) -> None:
        self._run(f"DELETE FROM {space} WHERE document = ANY(%s)", list(documents))

    def tidy(self, space: str, *, purge: bool) -> None:
        if purge:
            self._run(f"VACUUM {space}")

    def drop(self, space: str) -> None:
        self._run(f"DROP TABLE {space}")

    def close(self) -> None:
        self._pool.close()
