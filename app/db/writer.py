"""The one thread that writes. Transactions that arrive during a commit share the next one."""

import asyncio
import queue
import threading
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Engine, Executable
from sqlalchemy.exc import DBAPIError, IntegrityError

from app.core.encoding import Json
from app.core.errors import Conflict, StorageError


class Write(NamedTuple):
    statement: Executable
    values: Json
    must_match: bool = False
    """Refuse the whole transaction unless this statement changes a row."""


class Job(NamedTuple):
    writes: Sequence[Write]
    done: asyncio.Future[None]


class Writer:
    def __init__(self, engine: Engine) -> None:
        self.failing = False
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
        with engine.connect() as connection:
            while True:
                waiting = [self._jobs.get(), *(self._jobs.get() for _ in range(self._jobs.qsize()))]
                if jobs := [job for job in waiting if job]:
                    self._commit(connection, jobs)
                if len(jobs) < len(waiting):
                    return

    def _commit(self, connection: Connection, jobs: list[Job]) -> None:
        try:
            with connection.begin():
                for job in jobs:
                    for write in job.writes:
                        if not connection.execute(write.statement, write.values).rowcount and write.must_match:
                            raise Conflict("Someone else changed this first.")
        except Exception as error:
            if len(jobs) == 1:
                self._loop.call_soon_threadsafe(self._report, jobs, _explain(error))
                return
            for job in jobs:  # so that one bad transaction doesn't fail its neighbours
                self._commit(connection, [job])
        else:
            self._loop.call_soon_threadsafe(self._report, jobs, None)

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
    if isinstance(error, IntegrityError):
        return Conflict("Another request used the same key, or removed this chat, at the same time.")
    cause = error.orig if isinstance(error, DBAPIError) else error
    return StorageError(f"The database could not be written: {cause}. Check the free space in the data folder.")
