"""A writer that outlasts its connection, and commits each transaction exactly once."""

import asyncio
import logging
import queue
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import psycopg
from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from app.core.encoding import new_id
from app.core.errors import Unavailable
from app.db import marks
from app.db.lock import InUse
from app.db.postgres.connections import lock_key
from app.db.writer import Job, Write, Writer

logger = logging.getLogger(__name__)

AWAY = "PostgreSQL can't be reached. Try again in a moment."
RETRY_SECONDS, PING_SECONDS = 0.25, 1
IN_CHARGE = "writer in charge"
SESSION = {
    "idle_in_transaction_session_timeout": "3s",  # a replica that is paused must not keep its locks
    "default_transaction_isolation": "read committed",
}


class PostgresWriter(Writer):
    def __init__(self, engine: Engine, shared: bool) -> None:
        self._shared, self._mark, self._number = shared, f"writer {new_id()}", 0
        self.stopping = self._has_connected = False
        self._impatient: set[asyncio.Future[None]] = set()
        super().__init__(engine)

    def connect(self) -> None:
        """The connection holds the lock by which replicas keep out a gateway that is alone, and it keeps out all."""
        pooled = self._engine.raw_connection()
        try:
            connection: Any = pooled.driver_connection
            connection.autocommit = True
            for setting in SESSION.items():
                connection.execute("SELECT set_config(%s, %s, false)", setting)
            locking = f"SELECT pg_try_advisory_lock{'_shared' * self._shared}({lock_key('gateway')})"
            if not connection.execute(locking).fetchone()[0]:
                raise InUse(
                    "Another Narthex is using this database. To run several, set NARTHEX_TEMPORAL_ADDRESS on them all."
                )
            self._claim(connection.cursor())
        except BaseException:
            pooled.invalidate()
            raise
        self._pooled = pooled

    def _claim(self, cursor: Any) -> None:
        """A gateway that is alone trusts its memory, which is void if another was in charge while the lock was lost."""
        if not self._has_connected:
            self._execute(cursor, marks.SET, {"name": IN_CHARGE, "value": self._mark})
        elif not self._shared and self._execute(cursor, marks.FIND, {"name": IN_CHARGE}).fetchone() != (self._mark,):
            raise InUse("Another Narthex has used this database meanwhile. Restart this one.")
        self._has_connected = True

    def _next(self) -> Job | None:
        """While it is idle, it looks for a lost connection, so that the lock is soon taken again."""
        while True:
            with suppress(queue.Empty):
                return self._jobs.get(timeout=PING_SECONDS)
            try:
                if self._pooled:
                    self._pooled.driver_connection.execute("SELECT")
            except psycopg.Error:
                self._disconnect()
                with suppress(Unavailable):
                    self._await_return()

    def submit(self, writes: Sequence[Write], *, patient: bool = False) -> asyncio.Future[None]:
        if self.away and not patient:
            raise Unavailable(AWAY)
        done = super().submit(writes)
        if not patient:
            self._impatient.add(done)
            done.add_done_callback(self._impatient.discard)
        return done

    def give_up_waiting(self) -> None:
        self.stopping = True

    async def close(self) -> None:
        self.give_up_waiting()
        with suppress(Unavailable):
            await self.submit([Write(marks.DELETE, {"name": self._mark})])
        await super().close()

    def _transact(self, jobs: list[Job]) -> None:
        """Each transaction stores its number, so one whose answer was lost can be told from one that was."""
        self._number, in_doubt = self._number + 1, list[Job]()
        while self._pooled or self._await_return(in_doubt) < self._number:
            connection, in_doubt = self._pooled.driver_connection, []
            wanted = [job for job in jobs if not job.done.done() or job.done.cancelled()]  # the rest were refused
            try:
                with connection.transaction():
                    self._apply_all(connection.cursor(), [write for job in wanted for write in job.writes])
                    in_doubt = wanted
                return
            except psycopg.errors.DeadlockDetected:
                continue
            except psycopg.Error as error:
                if not (connection.broken or isinstance(error, psycopg.errors.ReadOnlySqlTransaction)):
                    raise
                self._disconnect()

    def _apply_all(self, cursor: Any, writes: list[Write]) -> None:
        self._execute(cursor, marks.SET, {"name": self._mark, "value": str(self._number)})
        locked = False
        for write in sorted(writes, key=lambda write: bool(write.reading or write.contended)):
            if (write.reading or write.contended) and self._shared and not locked:
                locked = bool(cursor.execute(f"SELECT pg_advisory_xact_lock({lock_key('contended')})"))
            self._apply(cursor, write)

    def _await_return(self, in_doubt: Sequence[Job] = ()) -> int:
        """Gives the number of the last transaction that was committed. Jobs that it may have held must wait to hear."""
        complaint = ""
        while not (self.stopping and self.away):
            try:
                self.connect()
                # This waits for any transaction of the old connection that the server has yet to end.
                settled = self._execute(self._pooled.cursor(), marks.SETTLE, {"name": self._mark, "value": "0"})
                self.away = False
                return int(settled.fetchone()[0])
            except (psycopg.Error, DBAPIError, InUse) as error:
                self._disconnect()
                if complaint != (complaint := str(error).partition("\n")[0]):
                    logger.error("PostgreSQL can't be used: %s", complaint)
                self.away = True
                self._loop.call_soon_threadsafe(self._refuse_the_impatient, {job.done for job in in_doubt})
                time.sleep(RETRY_SECONDS)
        raise Unavailable(AWAY)

    def _refuse_the_impatient(self, spared: set[asyncio.Future[None]]) -> None:
        for done in self._impatient - spared:
            if not done.done():
                done.set_exception(Unavailable(AWAY))
