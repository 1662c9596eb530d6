"""A LanceDB table that keeps itself compact, and can be made to forget."""

import threading
import warnings
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import lancedb
from lancedb.index import BTree

from app.core.loading import release_memory
from app.knowledge.stores.store import Scope

CACHE_BYTES = 64 * 2**20

warnings.filterwarnings("ignore", r"optimize\(cleanup_older_than=0\)")  # it is about readers, which a lock keeps out


def connect(folder: Path) -> Any:
    return lancedb.connect(folder, session=lancedb.Session(CACHE_BYTES, CACHE_BYTES // 8))


def among(field: str, keys: Sequence[str]) -> str:
    assert all(key.replace("-", "").isalnum() for key in keys)
    return f"{field} IN ({', '.join(map(repr, keys))})"


class LanceTable:
    def __init__(self, table: Any, keyed: Sequence[str]) -> None:
        self.table, self._keyed = table, keyed
        self._reading = threading.Lock()  # a version can't be removed while it is being read

    def rows(self, query: Any, scope: Scope | str, columns: Sequence[str], limit: int | None) -> list[Any]:
        condition = scope if isinstance(scope, str) else among(*scope)
        with self._reading:
            return list(query.where(condition).select(list(columns)).limit(limit).to_arrow().to_pylist())

    def delete(self, documents: Sequence[str]) -> None:
        self.table.delete(among("document", documents))

    def tidy(self, indexes: dict[str, Any], *, rebuild: bool) -> None:
        """An index keeps what was deleted until it is rebuilt."""
        options = {"materialize_deletions_threshold": 0.0} if rebuild else {}
        self.table.optimize(compaction_options=options)
        present = {index.columns[0]: index.name for index in self.table.list_indices()}
        wanted = dict.fromkeys(self._keyed, BTree()) | indexes
        for column in wanted if rebuild else wanted.keys() - present.keys():
            self.table.create_index(column, config=wanted[column])
        for column in present.keys() - wanted.keys() if rebuild else ():
            self.table.drop_index(present[column])
        self.table.optimize()
        with self._reading:
            self.table.optimize(cleanup_older_than=timedelta(0), delete_unverified=True)
        release_memory()
