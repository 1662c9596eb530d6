"""The one thread that writes. Transactions that arrive during a commit share the next one."""

import asyncio
import queue
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NamedTuple, cast

from sqlalchemy import ClauseElement, Engine

from app.core.encoding import Json
from app.core.errors import Conflict, NarthexError, StorageError


class Reading(NamedTuple):
    """A look at the database from inside the transaction, which no other such transaction overlaps."""

    statement: ClauseElement
    then: Callable[[Sequence[Any] | None], Json]
    """From its first row, more values for the write. An error that this raises refuses the transaction."""


class Write(NamedTuple):
    statement: ClauseElement
    values: Json
    must_match: bool = False
    """Refuse the whole transaction unless this statement changes a row."""
    reading: Reading | None = None


class Job(NamedTuple):
    writes: Sequence[Write]
    done: asyncio.Future[None]


class Writer:
    def __init__(self, engine: Engine) -> None:
        self.failing = False
        self._dialect = engine.dialect
        self._prepared: dict[object, tuple[str, list[Any]]] = {}
        self._loop = asyncio.get_running_loop()
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, args=(engine,), name="narthex-writer", daemon=True)
        self._thread.start()

    def submit(self, writes: Sequence[Write]) -> asyncio.Future[None]:
        job = Job(writes, self._loop.create_future())
        self._jobs.put(job)
        return job.done

    async def close(self) -> None:
        self._jobs.put(None)
        await asyncio.to_thread(self._thread.join)

    def _serve(self, engine: Engine) -> None:
        with closing(engine.raw_connection()) as pooled:
            connection = cast(sqlite3.Connection, pooled.driver_connection)
            while True:
                waiting = [self._jobs.get(), *(self._jobs.get() for _ in range(self._jobs.qsize()))]
                if jobs := [job for job in waiting if job]:
                    self._commit(connection, jobs)
                if len(jobs) < len(waiting):
                    return

    def _commit(self, connection: sqlite3.Connection, jobs: list[Job]) -> None:
        try:
            with connection:
                cursor = connection.cursor()
                for job in jobs:
                    for write in job.writes:
                        self._apply(cursor, write)
        except Exception as error:
            if len(jobs) == 1:
                self._loop.call_soon_threadsafe(self._report, jobs, _explain(error))
                return
            for job in jobs:  # so that one bad transaction doesn't fail its neighbours
                self._commit(connection, [job])
        else:
            self._loop.call_soon_threadsafe(self._report, jobs, None)

    def _apply(self, cursor: sqlite3.Cursor, write: Write) -> None:
        values = write.values
        if reading := write.reading:
            values = values | reading.then(self._execute(cursor, reading.statement, values).fetchone())
        if not self._execute(cursor, write.statement, values).rowcount and write.must_match:
            raise Conflict("Someone else changed this first.")

    def _execute(self, cursor: sqlite3.Cursor, statement: ClauseElement, values: Json) -> sqlite3.Cursor:
        """SQLAlchemy compiles each statement once. Having it execute them too would double the cost of a commit."""
        shape = statement, *values
        if not (prepared := self._prepared.get(shape)):
            compiled: Any = statement.compile(dialect=self._dialect, column_keys=list(values))
            binds = [compiled.binds[name] for name in compiled.positiontup]
            prepared = self._prepared[shape] = (
                str(compiled),
                [(b.key, b.required, b.value, b.type.bind_processor(self._dialect)) for b in binds],
            )
        sql, binds = prepared
        given = ((values[name] if required else fixed, encode) for name, required, fixed, encode in binds)
        return cursor.execute(sql, [encode(value) if encode else value for value, encode in given])

    def _report(self, jobs: list[Job], error: Exception | None) -> None:
        self.failing = isinstance(error, StorageError)
        for job in jobs:
            if job.done.cancelled():
                continue
            if error:
                job.done.set_exception(error)
            else:
                job.done.set_result(None)


def _explain(error: Exception) -> Exception:
    if isinstance(error, NarthexError):
        return error
    if isinstance(error, sqlite3.IntegrityError):
        return Conflict("Another request used the same key, or removed this chat, at the same time.")
    return StorageError(f"The database could not be written: {error}. Check the free space in the data folder.")
