"""The database as the rest of the gateway sees it: a few readers, and one writer."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from sqlalchemy import Executable, Row, text
from sqlalchemy.ext.asyncio import AsyncEngine

from app.core.errors import ConfigError
from app.db.notices import Notices
from app.db.revisions import Revisions
from app.db.writer import Write, Writer

patient: ContextVar[bool] = ContextVar("patient", default=False)
"""This task's work has been accepted, so it waits for a database that is away, where a request would be refused."""


@dataclass
class Database:
    reader: AsyncEngine
    writer: Writer
    notices: Notices = field(default_factory=Notices)
    shared: bool = False
    """Other replicas are using it too."""
    _locks: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    @cached_property
    def revisions(self) -> Revisions:
        return Revisions(self)

    async def read(self, statement: Executable, **values: Any) -> Sequence[Row[Any]]:
        # A reader that is cancelled, as when its client hangs up, would cost the pool a connection.
        return await asyncio.shield(self._read(statement, values))

    async def _read(self, statement: Executable, values: dict[str, Any]) -> Sequence[Row[Any]]:
        async with self.reader.connect() as connection:
            return (await connection.execute(statement, values)).all()

    async def first(self, statement: Executable, **values: Any) -> Row[Any] | None:
        return next(iter(await self.read(statement, **values)), None)

    async def write(self, *writes: Write, accepted: bool = False) -> None:
        """Writes for work that was `accepted` are patient in any task."""
        await self.writer.submit(writes, patient=accepted or patient.get())

    @asynccontextmanager
    async def exclusive(self, name: str) -> AsyncIterator[None]:
        """For work that only one task, of all the replicas, may do at a time."""
        async with self._locks.setdefault(name, asyncio.Lock()):
            yield

    async def scrub(self) -> None:
        """Empty the write-ahead log, which still has the pages as they were before a deletion."""
        await self.read(text("PRAGMA wal_checkpoint(TRUNCATE)"))


@asynccontextmanager
async def open_database(place: Path | str, *, shared: bool = False) -> AsyncIterator[Database]:
    """A SQLite file, or the URL of a PostgreSQL database. It is migrated if it must be."""
    async with backend_for(place).opened(place, shared) as database:
        yield database


def backend_for(place: Path | str) -> Any:
    try:
        return import_module("app.db.sqlite" if isinstance(place, Path) else "app.db.postgres.database")
    except ModuleNotFoundError as error:
        raise ConfigError(f"PostgreSQL needs {error.name}. Install narthex[cluster].") from None
