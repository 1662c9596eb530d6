"""PostgreSQL with pgvector 0.8 or later: a table for each space."""

from collections.abc import Sequence
from pathlib import Path

import psycopg

from app.core.encoding import dumps
from app.core.errors import Unavailable
from app.db.postgres.pool import Pool
from app.knowledge.lexical import Floats
from app.knowledge.spec import DocumentsSpec
from app.knowledge.stores.store import FIELDS, Entry, Ranking, Scope

# Without the first, a filter would be applied to the nearest few and could leave none.
SETTINGS = {"hnsw.iterative_scan": "strict_order", "hnsw.ef_search": "200"}
LONGEST_INDEXED = 2000
LACKING = "PostgreSQL lacks the extension pgvector. Install it, and have a superuser run CREATE EXTENSION vector."


class Vectors:
    def __init__(self, spec: DocumentsSpec, _folder: Path) -> None:
        self._pool = Pool(str(spec.url), SETTINGS)
        self._run = self._pool.run

    def spaces(self) -> Sequence[str]:
        return [name for (name,) in self._run("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")]

    def create(self, space: str, size: int) -> None:
        try:
            self._pool.define("CREATE EXTENSION IF NOT EXISTS vector")
        except psycopg.Error:
            raise Unavailable(LACKING) from None
        self._pool.define(
            f"CREATE TABLE {space} (id text, owner text, collection text, document text, vector vector({size}))",
            *(f"CREATE INDEX ON {space} ({field})" for field in FIELDS),
            *[f"CREATE INDEX ON {space} USING hnsw (vector vector_cosine_ops)"] * (size <= LONGEST_INDEXED),
        )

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
        self._run(f"DROP TABLE IF EXISTS {space}")

    def close(self) -> None:
        self._pool.close()
