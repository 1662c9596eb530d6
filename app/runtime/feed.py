"""Hands a run's events to its watchers: from memory while they keep up, and from the database when they don't."""

import asyncio
import json
from bisect import bisect_right
from collections.abc import AsyncGenerator, Iterator, Sequence
from operator import attrgetter
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Row

from app.core.errors import Unavailable
from app.core.events import AgentStarted, Event, Logged, Planned, Position, RunFinished, StepFinished, StepStarted
from app.db import runs
from app.db.database import Database, patient

KEPT = 256
OUTLINE = tuple(f'{{"type":"{kind.type}"' for kind in (StepStarted, StepFinished, AgentStarted, Planned))
EVENT: TypeAdapter[Event] = TypeAdapter(Event)
position_of = attrgetter("position")


class Feed:
    """Lives as long as its run is loaded or anyone watches, so a watcher outlasts unloading."""

    def __init__(self, db: Database, run_id: str) -> None:
        self._db, self._run_id = db, run_id
        self._recent: list[Logged] = []
        """The latest events, with none missing between them."""
        self._news = asyncio.Event()
        self._doubts = 0
        self._closed = False
        self._watchers = 0
        self.expects_watcher = False

    @property
    def watched(self) -> bool:
        return self.expects_watcher or self._watchers > 0

    def publish(self, logged: Logged) -> None:
        if self._recent and not _follows(logged.position, self._recent[-1].position):
            if logged.position <= self._recent[-1].position:  # from a worker that has been replaced
                return
            self._recent = []
        self._recent.append(logged)
        self._closed = self._closed or isinstance(logged.event, RunFinished)
        self._wake()

    def stored(self, position: Position) -> None:
        """The log is on disk as far as this."""
        if (surplus := bisect_right(self._recent, position, key=position_of) - KEPT) > KEPT:
            del self._recent[:surplus]

    def doubt(self) -> None:
        """The log may have events that were never published here."""
        self._doubts += 1
        self._wake()

    def close(self) -> None:
        """Nothing more is coming, so end each watch once it has caught up."""
        self._closed = True
        self.doubt()

    def _wake(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def watch(self, after: Position) -> AsyncGenerator[list[Logged]]:
        self._watchers, self.expects_watcher, allayed = self._watchers + 1, False, 0
        try:
            while True:
                news, closed, doubts = self._news, self._closed, self._doubts
                ahead = batch = self._recent[bisect_right(self._recent, after, key=position_of) :]
                in_step = _follows(ahead[0].position, after) if ahead else self._recent and doubts == allayed
                if not in_step and not (batch := await self._stored(after)):
                    allayed = doubts
                    # The rest of an earlier attempt was lost with it. Any other gap will be stored soon.
                    is_next = ahead and (ahead[0].position.number == 1 or isinstance(ahead[-1].event, RunFinished))
                    batch = ahead if is_next else []
                if batch:
                    yield batch
                    if isinstance(batch[-1].event, RunFinished):
                        return
                    after = batch[-1].position
                elif closed:
                    return
                else:
                    await news.wait()
        except Unavailable:  # the gateway is stopping, with its database away
            return
        finally:
            self._watchers -= 1

    async def outline(self) -> list[Logged]:
        found, after = list[Logged](), Position()
        while rows := await self._db.read(runs.EVENTS, run=self._run_id, **after._asdict()):
            found += (parsed(position, line) for position, line in _lines(rows) if line.startswith(OUTLINE))
            after = Position(rows[-1].attempt, rows[-1].last)
        return found

    async def _stored(self, after: Position) -> list[Logged]:
        before = patient.set(True)  # a stream waits for the database, as its run does
        try:
            rows = await self._db.read(runs.EVENTS, run=self._run_id, **after._asdict())
        finally:
            patient.reset(before)
        return [parsed(position, line) for position, line in _lines(rows) if position > after]


def _follows(position: Position, last: Position) -> bool:
    return position == (last.attempt or 1, last.number + 1)


def _lines(rows: Sequence[Row[Any]]) -> Iterator[tuple[Position, str]]:
    for row in rows:
        lines = row.lines.split("\n")
        for number, line in enumerate(lines, start=row.last - len(lines) + 1):
            yield Position(row.attempt, number), line


def parsed(position: Position, line: str) -> Logged:
    fields = json.loads(line)
    return Logged(position, fields["step"], EVENT.validate_python(fields), line)
