"""sqlite-vec, which searches exactly. Through APSW, as many a Python's own sqlite3 can't load an extension."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import apsw
import sqlite_vec

from app.core.encoding import dumps
from app.knowledge.lexical import Floats
from app.knowledge.spec import DocumentsSpec
from app.knowledge.stores.store import Entry, Ranking, Scope

AMONG = "IN (SELECT value FROM json_each(?))"


class Vectors:
    def __init__(self, _spec: DocumentsSpec, folder: Path) -> None:
        self._path = str(folder / "vectors.db")

    def _run(self, statement: str, rows: Sequence[Sequence[Any]] = ((),)) -> list[Any]:
        with closing(apsw.Connection(self._path)) as connection:
            connection.set_busy_timeout(30_000)
            connection.pragma("secure_delete", True)
            connection.enable_load_extension(True)
            connection.load_extension(sqlite_vec.loadable_path())
            with connection:
                found = list(connection.executemany(statement, rows))
        return found

    def spaces(self) -> Sequence[str]:
        return [name for (name,) in self._run("SELECT name FROM sqlite_master WHERE type = 'table'")]

    def create(self, space: str, size: int) -> None:
        columns = f"{', '.join(Entry._fields)}, vector BLOB CHECK (vec_length(vector) = {size})"
        self._run(f"CREATE TABLE {space} ({columns}); CREATE INDEX {space}_by ON {space} (document)")

    def add(self, space: str, entries: Sequence[Entry], vectors: Floats) -> None:
        rows = [(*entry, vector.tobytes()) for entry, vector in zip(entries, vectors, strict=True)]
        self._run(f"INSERT INTO {space} VALUES (?, ?, ?, ?, ?)", rows)

    def nearest(self, space: str, vector: Floats, scope: Scope, limit: int) -> Ranking:
        found = f"SELECT id, 1 - vec_distance_cosine(vector, ?) AS score FROM {space} WHERE {scope.field} {AMONG}"
        return self._run(f"{found} ORDER BY score DESC LIMIT ?", [(vector.tobytes(), dumps(scope.keys), limit)])

    def delete(self, space: str, documents: Sequence[str]) -> None:
        self._run(f"DELETE FROM {space} WHERE document {AMONG}", [(dumps(documents),)])

    def tidy(self, space: str, *, purge: bool) -> None:
        """What is deleted is overwritten at once."""

    def drop(self, space: str) -> None:
        self._run(f"DROP TABLE {space}")

    def close(self) -> None:
        """No connection is kept."""
