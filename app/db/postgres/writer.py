"""A writer that outlasts its connection, and commits each transaction exactly once."""

import asyncio
import logging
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
RETRY_SECONDS = 0.25
SESSION = {
    "idle_in_transaction_session_timeout": "3s",  # a replica that is paused must not keep its locks
    "default_transaction_isolation": "read committed",
}


class PostgresWriter(Writer):
    def __init__(self, engine: Engine, shared: bool) -> None:
        self._shared, self._mark, self._number = shared, f"writer {new_id()}", 0
        self.away = self.stopping = False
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
        except BaseException:
            pooled.invalidate()
            raise
        self._pooled = pooled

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
        self._number += 1
        while self._pooled or self._await_return() < self._number:
            connection = self._pooled.driver_connection
            refused = [job for job in jobs if job.done.done() and not job.done.cancelled()]
            try:
                with connection.transaction():
                    return self._apply_all(connection.cursor(), [w for j in jobs if j not in refused for w in j.writes])
            except psycopg.errors.DeadlockDetected:
                continue
            except psycopg.Error:
                if not connection.broken:
                    raise
                self._disconnect()
        return None

    def _apply_all(self, cursor: Any, writes: list[Write]) -> None:
        self._execute(cursor, marks.SET, {"name": self._mark, "value": str(self._number)})
        locked = False
        for write in sorted(writes, key=lambda write: bool(write.reading or write.contended)):
            if (write.reading or write.contended) and self._shared and not locked:
                locked = bool(cursor.execute(f"SELECT pg_advisory_xact_lock({lock_key('contended')})"))
            self._apply(cursor, write)

    def _await_return(self) -> int:
        """Gives the number of the last transaction that was committed."""
        while True:
            try:
                self.connect()
                # This waits for any transaction of the old connection that the server has yet to end.
                settled = self._execute(
                    self._pooled.cursor(), marks.SETTLE, {"name": self._mark, "value": "0"}
                ).fetchone()
            except (psycopg.OperationalError, DBAPIError, InUse) as error:
                self._disconnect()
                if not self.away:
                    logger.error("PostgreSQL is away: %s", str(error).partition("\n")[0])
                self.away = True
                self._loop.call_soon_threadsafe(self._refuse_the_impatient)
                if self.stopping:
                    raise Unavailable(AWAY) from None
                time.sleep(RETRY_SECONDS)
            else:
                self.away = False
                return int(settled[0])

    def _refuse_the_impatient(self) -> None:
        for done in self._impatient:
            if not done.done():
                done.set_exception(Unavailable(AWAY))
