"""Opens the database: one lock, the migrations, one writer and a few readers."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, Executable, Row, create_engine, event, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from app.core.encoding import dumps
from app.core.errors import ConfigError
from app.db.lock import lock
from app.db.writer import Write, Writer

PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "busy_timeout=5000", "secure_delete=ON")


@dataclass(frozen=True)
class Database:
    reader: AsyncEngine
    writer: Writer

    async def read(self, statement: Executable, **values: Any) -> Sequence[Row[Any]]:
        # A reader that is cancelled, as when its client hangs up, would cost the pool a connection.
        return await asyncio.shield(self._read(statement, values))

    async def _read(self, statement: Executable, values: dict[str, Any]) -> Sequence[Row[Any]]:
        async with self.reader.connect() as connection:
            return (await connection.execute(statement, values)).all()

    async def first(self, statement: Executable, **values: Any) -> Row[Any] | None:
        return next(iter(await self.read(statement, **values)), None)

    async def write(self, *writes: Write) -> None:
        await self.writer.submit(writes)

    async def scrub(self) -> None:
        """Empty the write-ahead log, which still has the pages as they were before a deletion."""
        await self.read(text("PRAGMA wal_checkpoint(TRUNCATE)"))


@asynccontextmanager
async def open_database(path: Path) -> AsyncIterator[Database]:
    with lock(path):
        engine = create_engine(URL.create("sqlite", database=str(path)), json_serializer=dumps, hide_parameters=True)
        event.listen(engine, "connect", _configure)
        await asyncio.to_thread(_migrate, engine, path)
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


def _is_current(engine: Engine) -> bool:
    latest = max(file.name[:4] for file in Path(__file__).parent.glob("migrations/versions/[0-9]*.py"))
    with suppress(DBAPIError), engine.connect() as connection:
        return bool(connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == latest)
    return False


def _migrate(engine: Engine, path: Path) -> None:
    if _is_current(engine):
        return
    # Here, since Alembic takes 8 MB and most starts have no need of it.
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config()
    config.set_main_option("script_location", "app.db:migrations")
    try:
        with engine.begin() as connection:
            # The driver begins no transaction for DDL, and a crash would leave half a schema.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except CommandError as error:
        raise ConfigError(f"{path} was written by a newer Narthex, so upgrade this one. ({error})") from None
    except DBAPIError as error:
        raise ConfigError(f"Can't open {path}: {error.orig}.") from None
