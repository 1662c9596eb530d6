"""The one thread that writes. Transactions that arrive during a commit share the next one."""

import asyncio
import queue
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple, cast

from sqlalchemy import Engine, UpdateBase

from app.core.encoding import Json
from app.core.errors import Conflict, StorageError


class Write(NamedTuple):
    statement: UpdateBase
    values: Json
    must_match: bool = False
    """Refuse the whole transaction unless this statement changes a row."""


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
                        if not self._execute(cursor, write) and write.must_match:
                            raise Conflict("Someone else changed this first.")
        except Exception as error:
            if len(jobs) == 1:
                self._loop.call_soon_threadsafe(self._report, jobs, _explain(error))
                return
            for job in jobs:  # so that one bad transaction doesn't fail its neighbours
                self._commit(connection, [job])
        else:
            self._loop.call_soon_threadsafe(self._report, jobs, None)

    def _execute(self, cursor: sqlite3.Cursor, write: Write) -> int:
        """SQLAlchemy compiles each statement once. Having it execute them too would double the cost of a commit."""
        shape = write.statement, *write.values
        if not (prepared := self._prepared.get(shape)):
            compiled: Any = write.statement.compile(dialect=self._dialect, column_keys=list(write.values))
            binds = [compiled.binds[name] for name in compiled.positiontup]
            prepared = self._prepared[shape] = (
                str(compiled),
                [(b.key, b.type.bind_processor(self._dialect)) for b in binds],
            )
        sql, binds = prepared
        values = [encode(write.values[name]) if encode else write.values[name] for name, encode in binds]
        return cursor.execute(sql, values).rowcount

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
    if isinstance(error, Conflict):
        return error
    if isinstance(error, sqlite3.IntegrityError):
        return Conflict("Another request used the same key, or removed this chat, at the same time.")
    return StorageError(f"The database could not be written: {error}. Check the free space in the data folder.")
