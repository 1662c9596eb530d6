"""A run's writes and events on their way out: staged, committed in order, then published."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from copy import copy
from typing import Protocol

from app.core.encoding import Json, dumps
from app.core.errors import NarthexError
from app.core.events import FRAME_SECONDS, Delta, Event, Logged, Position
from app.db import runs
from app.db.database import Database
from app.db.writer import Write
from app.runtime.feed import Feed

BATCH_SECONDS = 2  # the most streamed text that a crash can lose


class Witness(Protocol):
    """It sees each event but the deltas."""

    def writes_for(self, event: Event) -> Iterable[Write]: ...
    def stored(self, event: Event) -> None: ...


class Log:
    def __init__(
        self,
        db: Database,
        feed: Feed,
        identity: Json,
        attempt: int,
        header: Callable[[], list[Write]],
        witness: Witness,
        on_failure: Callable[[NarthexError], None],
    ) -> None:
        """`header` gives the writes that open each commit."""
        self._db, self._feed, self._identity, self._header, self._on_failure = db, feed, identity, header, on_failure
        self._witness = witness
        self._loop = asyncio.get_running_loop()
        self.position = Position(attempt)
        self.sealed = False
        self._writes: list[Write] = []
        self._unstored: list[str] = []
        self._unsent: deque[Logged] = deque()
        self._failure: NarthexError | None = None
        self._next_commit: asyncio.Task[None] | None = None
        self._last_commit: asyncio.Task[None] | None = None
        self._batch_timer: asyncio.TimerHandle | None = None
        self._stream: object = None
        self._held: tuple[str, Delta] | None = None
        self._frame_ends = self._arrived = 0.0
        self._accepted = attempt > 1

    def check_open(self) -> None:
        if self.sealed:  # a step that ignored its cancellation
            raise asyncio.CancelledError

    def stage(self, *writes: Write) -> None:
        self.check_open()
        self._writes += writes
        self._commit_later()

    def emit(self, step: str, event: Event) -> None:
        """Deltas go out without waiting for their commit. All else waits, and so does what follows it."""
        self.check_open()
        if isinstance(event, Delta):
            self._merge(step, event)
        else:
            self._release()
            self._unsent.append(self._number(step, event, at=round(time.time(), 3)))
            self._writes += self._witness.writes_for(event)
            self.commit_soon()

    def _merge(self, step: str, delta: Delta) -> None:
        stream = delta.type, getattr(delta, "tool_call_id", delta.message_id)
        previous, self._arrived = self._arrived, self._loop.time()
        overdue = not self._held and self._arrived >= self._frame_ends
        # After a gap of about a frame, its source has been holding it already.
        if stream != self._stream or overdue or self._arrived - previous > 0.9 * FRAME_SECONDS:
            self._release()
            self._stream = stream
            self._send(step, delta)
        elif self._held:
            self._held[1].text += delta.text
        else:
            self._held = step, copy(delta)
            self._loop.call_at(self._frame_ends, self._release)

    def _release(self) -> None:
        if held := self._held:
            self._held = None
            self._send(*held)

    def _send(self, step: str, delta: Delta) -> None:
        self._frame_ends = self._loop.time() + FRAME_SECONDS
        logged = self._number(step, delta)
        if self._unsent:
            self._unsent.append(logged)
        else:
            self._feed.publish(logged)
        self._commit_later()

    def _number(self, step: str, event: Event, **more: float) -> Logged:
        self.position = Position(self.position.attempt, self.position.number + 1)
        self._unstored.append(dumps({"type": event.type, "step": step, **vars(event), **more}))
        return Logged(self.position, step, event, self._unstored[-1])

    def store_deltas(self) -> None:
        """Now, for a watcher that came too late to hear them."""
        if self._unstored and not self.sealed:
            self.commit_soon()

    def _commit_later(self) -> None:
        self._batch_timer = self._batch_timer or self._loop.call_later(BATCH_SECONDS, self.commit_soon)

    def commit_soon(self) -> asyncio.Task[None]:
        if not self._next_commit:
            self._next_commit = self._last_commit = self._loop.create_task(self._commit(self._last_commit))
        return self._next_commit

    async def commit(self) -> None:
        """Return once all that was staged is on disk."""
        await asyncio.shield(self.commit_soon() if self._batch_timer or not self._last_commit else self._last_commit)
        if self._failure:
            raise self._failure

    async def seal(self) -> None:
        """Commit what is left and take no more."""
        self._release()
        self.sealed = True
        await self.commit()

    async def _commit(self, previous: asyncio.Task[None] | None) -> None:
        if previous:
            await previous
        self._next_commit = None
        if self._batch_timer:
            self._batch_timer.cancel()
            self._batch_timer = None
        if self._failure:  # nothing may be stored after a gap
            return
        position, writes = self.position, self._header() + self._writes
        if self._unstored:
            lines = {"attempt": position.attempt, "last": position.number, "lines": "\n".join(self._unstored)}
            writes.append(Write(runs.ADD_EVENTS, self._identity | lines))
        self._writes, self._unstored = [], []
        try:
            await self._db.write(*writes, accepted=self._accepted)
        except NarthexError as error:
            self._failure = error
            self._on_failure(error)
            return
        while self._unsent and (self._unsent[0].position <= position or isinstance(self._unsent[0].event, Delta)):
            self._feed.publish(logged := self._unsent.popleft())
            self._witness.stored(logged.event)
        self._accepted = True
        self._feed.stored(position)
