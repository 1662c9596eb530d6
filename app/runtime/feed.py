"""Hands a run's events to its watchers: from memory while they keep up, and from the database when they don't."""

import asyncio
import json
from bisect import bisect_right
from collections.abc import AsyncGenerator, Iterator, Sequence
from operator import attrgetter
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Row

from app.core.events import AgentStarted, Event, Logged, Planned, Position, RunFinished, StepFinished, StepStarted
from app.db import runs
from app.db.database import Database

KEPT = 256
OUTLINE = tuple(f'{{"type":"{kind.type}"' for kind in (StepStarted, StepFinished, AgentStarted, Planned))
EVENT: TypeAdapter[Event] = TypeAdapter(Event)
position_of = attrgetter("position")


class Feed:
    """Lives as long as its run is loaded or anyone watches, so a watcher outlasts unloading."""

    def __init__(self, db: Database, run_id: str) -> None:
        self._db, self._run_id = db, run_id
        self._recent: list[Logged] = []
        self._floor: Position | None = None  # every event after this one is in `_recent`
        self._news = asyncio.Event()
        self._closed = False
        self._watchers = 0
        self._expecting = False

    @property
    def watched(self) -> bool:
        return self._expecting or self._watchers > 0

    def expect_watcher(self) -> None:
        self._expecting = True

    def begin(self, attempt: int) -> None:
        self._recent, self._floor = [], Position(attempt if attempt > 1 else 0)

    def publish(self, logged: Logged) -> None:
        self._recent.append(logged)
        self._closed = self._closed or isinstance(logged.event, RunFinished)
        self._wake()

    def trim(self, stored: Position) -> None:
        if (surplus := bisect_right(self._recent, stored, key=position_of) - KEPT) > KEPT:
            self._floor = self._recent[surplus - 1].position
            del self._recent[:surplus]

    def close(self) -> None:
        """Nothing more is coming, so end each watch once it has caught up."""
        self._closed = True
        self._wake()

    def _wake(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def watch(self, after: Position) -> AsyncGenerator[list[Logged]]:
        self._watchers, self._expecting = self._watchers + 1, False
        try:
            while True:
                news, floor, closed = self._news, self._floor, self._closed
                batch = await self._stored(after) if floor is None or after < floor else []
                if not batch and floor is not self._floor:
                    continue
                if batch := batch or self._recent[bisect_right(self._recent, after, key=position_of) :]:
                    yield batch
                    if isinstance(batch[-1].event, RunFinished):
                        return
                    after = batch[-1].position
                elif closed:
                    return
                else:
                    await news.wait()
        finally:
            self._watchers -= 1

    async def outline(self) -> list[Logged]:
        found, after = list[Logged](), Position()
        while rows := await self._db.read(runs.EVENTS, run=self._run_id, **after._asdict()):
            found += (_parsed(position, line) for position, line in _lines(rows) if line.startswith(OUTLINE))
            after = Position(rows[-1].attempt, rows[-1].last)
        return found

    async def _stored(self, after: Position) -> list[Logged]:
        rows = await self._db.read(runs.EVENTS, run=self._run_id, **after._asdict())
        return [_parsed(position, line) for position, line in _lines(rows) if position > after]


def _lines(rows: Sequence[Row[Any]]) -> Iterator[tuple[Position, str]]:
    for row in rows:
        lines = row.lines.split("\n")
        for number, line in enumerate(lines, start=row.last - len(lines) + 1):
            yield Position(row.attempt, number), line


def _parsed(position: Position, line: str) -> Logged:
    fields = json.loads(line)
    return Logged(position, fields["step"], EVENT.validate_python(fields), line)
