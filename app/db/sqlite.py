"""Opens a SQLite file, which one process at a time may have."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, create_engine, event
from sqlalchemy.ext.asyncio import create_async_engine

from app.core.encoding import dumps
from app.db.database import Database
from app.db.lock import InUse, lock
from app.db.schema import migrate
from app.db.writer import Writer

PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "busy_timeout=5000", "secure_delete=ON")


@asynccontextmanager
async def opened(path: Path, _shared: bool) -> AsyncIterator[Database]:
    with lock(path):
        engine = create_engine(URL.create("sqlite", database=str(path)), json_serializer=dumps, hide_parameters=True)
        event.listen(engine, "connect", _configure)
        # The driver begins no transaction for DDL, and a crash would leave half a schema.
        await asyncio.to_thread(migrate, engine, str(path), "BEGIN IMMEDIATE")
        reader = create_async_engine(
            URL.create("sqlite+aiosqlite", database=str(path)),
            isolation_level="AUTOCOMMIT",
            skip_autocommit_rollback=True,
            pool_size=4,
            max_overflow=0,
            hide_parameters=True,
        )
        database = Database(reader, Writer(engine))
        try:
            yield database
        finally:
            await database.writer.close()
            await reader.dispose()
            engine.dispose()


def _configure(connection: Any, _record: object) -> None:
    for pragma in PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def is_held(path: Path) -> bool:
    try:
        lock(path).close()
    except InUse:
        return True
    return False
