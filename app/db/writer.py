"""The one thread that writes. Transactions that arrive during a commit share the next one."""

import asyncio
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement, Engine

from app.core.encoding import Json
from app.core.errors import Conflict, NarthexError, StorageError, Unavailable


class Reading(NamedTuple):
    """A look at the database from inside the transaction."""

    statement: ClauseElement
    then: Callable[[Sequence[Any] | None], Json]
    """From its first row, more values for the write. An error that this raises refuses the transaction."""


class Write(NamedTuple):
    statement: ClauseElement
    values: Json
    must_match: bool | type[NarthexError] = False
    """Refuse the whole transaction, with a conflict or this error, unless this statement changes a row."""
    reading: Reading | None = None
    contended: bool = False
    """Every replica writes these rows. Such writes, and those with a reading, take turns and may be done last."""


class Job(NamedTuple):
    writes: Sequence[Write]
    done: asyncio.Future[None]


class Writer:
    def __init__(self, engine: Engine) -> None:
        self.failing = self.away = False
        self._engine, self._dialect = engine, engine.dialect
        self._pooled: Any = None
        self._prepared: dict[object, tuple[str, list[Any]]] = {}
        self._loop = asyncio.get_running_loop()
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="narthex-writer", daemon=True)
        self._thread.start()

    def submit(self, writes: Sequence[Write], *, patient: bool = False) -> asyncio.Future[None]:
        job = Job(writes, self._loop.create_future())
        self._jobs.put(job)
        return job.done

    def give_up_waiting(self) -> None:
        """The process is stopping, so from here on nothing is patient."""

    async def close(self) -> None:
        self.give_up_waiting()
        self._jobs.put(None)
        await asyncio.to_thread(self._thread.join)

    def _serve(self) -> None:
        while True:
            waiting = [self._next(), *(self._jobs.get() for _ in range(self._jobs.qsize()))]
            if jobs := [job for job in waiting if job]:
                self._commit(jobs)
            if len(jobs) < len(waiting):
                return self._disconnect()

    def _next(self) -> Job | None:
        return self._jobs.get()

    def _disconnect(self) -> None:
        if pooled := self._pooled:
            self._pooled = None
            pooled.invalidate()

    def _commit(self, jobs: list[Job]) -> None:
        try:
            self._transact(jobs)
        except Exception as error:
            if len(jobs) == 1 or isinstance(error, Unavailable):
                self._loop.call_soon_threadsafe(self._report, jobs, self._explain(error))
                return
            for job in jobs:  # so that one bad transaction doesn't fail its neighbours
                self._commit([job])
        else:
            self._loop.call_soon_threadsafe(self._report, jobs, None)

    def _transact(self, jobs: list[Job]) -> None:
        self._pooled = self._pooled or self._engine.raw_connection()
        with self._pooled.driver_connection as connection:
            cursor = connection.cursor()
            for job in jobs:
                for write in job.writes:
                    self._apply(cursor, write)

    def _apply(self, cursor: Any, write: Write) -> None:
        values = write.values
        if reading := write.reading:
            values = values | reading.then(self._execute(cursor, reading.statement, values).fetchone())
        if not self._execute(cursor, write.statement, values).rowcount and write.must_match:
            raise (Conflict if write.must_match is True else write.must_match)("Someone else changed this first.")

    def _execute(self, cursor: Any, statement: ClauseElement, values: Json) -> Any:
        """SQLAlchemy compiles each statement once. Having it execute them too would double the cost of a commit."""
        shape = statement, *values
        if not (prepared := self._prepared.get(shape)):
            compiled: Any = statement.compile(dialect=self._dialect, column_keys=list(values))
            binds = [compiled.binds[name] for name in compiled.positiontup]
            encoders = [bind.type.dialect_impl(self._dialect).bind_processor(self._dialect) for bind in binds]
            prepared = self._prepared[shape] = (
                str(compiled),
                [(b.key, b.required, b.value, encode) for b, encode in zip(binds, encoders, strict=True)],
            )
        sql, binds = prepared
        given = ((values[name] if required else fixed, encode) for name, required, fixed, encode in binds)
        return cursor.execute(sql, [encode(value) if encode else value for value, encode in given])

    def _explain(self, error: Exception) -> Exception:
        if isinstance(error, NarthexError):
            return error
        if isinstance(error, self._dialect.loaded_dbapi.IntegrityError):
            return Conflict("Another request used the same key, or removed this chat, at the same time.")
        cause = str(error).partition("\n")[0]  # the rest may quote a row
        return StorageError(f"The database could not be written: {cause}. Check the free space on its disk.")

    def _report(self, jobs: list[Job], error: Exception | None) -> None:
        self.failing = type(error) is StorageError
        for job in jobs:
            if job.done.done():
                continue
            if error:
                job.done.set_exception(error)
            else:
                job.done.set_result(None)
