"""Opens a PostgreSQL database, for one gateway or for the replicas of a cluster."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import psycopg
from sqlalchemy import Executable, Row, create_engine, event
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.asyncio import create_async_engine

from app.core.errors import ConfigError, Unavailable
from app.db.database import Database, patient
from app.db.postgres.connections import ENGINE, adapt, lock_key, name_of, parameters
from app.db.postgres.notices import PostgresNotices
from app.db.postgres.writer import AWAY, RETRY_SECONDS, PostgresWriter
from app.db.schema import migrate

DRIVER = "postgresql+psycopg://"
READERS = 6


@dataclass
class Postgres(Database):
    writer: PostgresWriter
    parameters: dict[str, Any] = field(default_factory=dict)

    async def read(self, statement: Executable, **values: Any) -> Sequence[Row[Any]]:
        for tries in count():
            try:
                return await super().read(statement, **values)
            except (DBAPIError, PoolTimeout) as error:
                if isinstance(error, DBAPIError) and not (
                    error.connection_invalidated or isinstance(error, OperationalError)
                ):
                    raise
                # The first failure may only be that of a connection from before a restart.
                if tries and (self.writer.stopping or not patient.get()):
                    break
                await asyncio.sleep(RETRY_SECONDS * bool(tries))
        raise Unavailable(AWAY)

    @asynccontextmanager
    async def exclusive(self, name: str) -> AsyncIterator[None]:
        async with super().exclusive(name), AsyncExitStack() as stack:
            try:
                if self.shared:
                    connecting = psycopg.AsyncConnection.connect(**self.parameters, autocommit=True)
                    connection = await stack.enter_async_context(await connecting)
                    await connection.execute("SELECT pg_advisory_lock(%s)", [lock_key(name)])
            except psycopg.OperationalError:
                raise Unavailable(AWAY) from None
            yield

    async def scrub(self) -> None:
        """When deleted rows leave the disk is up to the server's own vacuum and log."""


@asynccontextmanager
async def opened(url: str, shared: bool) -> AsyncIterator[Database]:
    try:
        given = parameters(url)
    except psycopg.ProgrammingError:
        raise ConfigError("NARTHEX_DATABASE_URL: write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE.") from None
    async with AsyncExitStack() as stack:
        engine = create_engine(DRIVER, connect_args=given, pool_size=1, **ENGINE)
        stack.callback(engine.dispose)
        reader = create_async_engine(
            DRIVER, connect_args=given, isolation_level="AUTOCOMMIT", pool_size=READERS, max_overflow=0, **ENGINE
        )
        stack.push_async_callback(reader.dispose)
        for some in (engine, reader.sync_engine):
            event.listen(some, "connect", adapt)
        await asyncio.to_thread(migrate, engine, name_of(url), f"SELECT pg_advisory_xact_lock({lock_key('migration')})")
        database = Postgres(reader, writer := PostgresWriter(engine, shared), shared=shared, parameters=given)
        await asyncio.to_thread(writer.connect)
        stack.push_async_callback(writer.close)
        if shared:
            notices = database.notices = PostgresNotices(given)
            stack.callback(asyncio.create_task(notices.carry()).cancel)
        yield database


def is_held(url: str) -> bool:
    """Whether any gateway is using it. It blocks."""
    try:
        with psycopg.connect(**parameters(url)) as connection:
            return connection.execute("SELECT pg_try_advisory_lock(%s)", [lock_key("gateway")]).fetchone() != (True,)
    except psycopg.Error:
        return False  # opening it will say what is wrong
