"""What is slow to compute or fetch, by a hash of what it was made from. Losing it loses nothing but time."""

import asyncio
import logging
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from app.core.encoding import dumps

logger = logging.getLogger(__name__)


class Cache:
    def __init__(self, path: Path | None) -> None:
        """With no path it keeps nothing."""
        self._path = path

    async def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        statement = "SELECT key, value FROM cache WHERE key IN (SELECT value FROM json_each(?))"
        return dict(await asyncio.to_thread(self._execute, statement, [(dumps(keys),)]))

    async def put(self, values: Mapping[str, bytes]) -> None:
        await asyncio.to_thread(self._execute, "REPLACE INTO cache VALUES (?, ?)", list(values.items()))

    def _execute(self, statement: str, rows: Sequence[Sequence[object]]) -> list[tuple[str, bytes]]:
        if not self._path:
            return []
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
            with closing(sqlite3.connect(self._path)) as connection, connection:
                connection.execute("CREATE TABLE IF NOT EXISTS cache (key TEXT PRIMARY KEY, value BLOB NOT NULL)")
                return [found for row in rows for found in connection.execute(statement, row)]
        except (OSError, sqlite3.Error) as error:
            logger.warning("%s can't be used, and may be deleted: %s", self._path, error)
            return []
