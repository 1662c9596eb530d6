"""Who did what, in rows that each vouch for the one before. They hold ids, names and keyed hashes, and no content."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Row

from app.core.encoding import Json, digest, dumps
from app.core.errors import ConfigError
from app.db import audit, marks
from app.db.database import Database
from app.db.writer import Reading, Write
from app.team.secret import Secret

BATCH = 2000


class Link(NamedTuple):
    number: int = 0
    hash: str = ""

    def __str__(self) -> str:
        return f"{self.number}:{self.hash}"


@dataclass
class Finding:
    rows: int
    head: str
    problem: str | None = None


class Audit:
    def __init__(self, db: Database, secret: Secret) -> None:
        self._db, self._secret = db, secret

    def entry(self, kind: str, actor: str, **facts: Any) -> Write:
        """To be committed together with what it tells of."""
        known = dumps({name: value for name, value in facts.items() if value is not None})
        row = {"at": round(time.time(), 3), "kind": kind, "actor": actor, "facts": known}
        return Write(audit.ADD, row, reading=Reading(audit.HEAD, partial(self._linked, row)))

    async def record(self, kind: str, actor: str, **facts: Any) -> None:
        await self._db.write(self.entry(kind, actor, **facts))

    async def check_key(self, *, accept: bool = False) -> None:
        """Under another key, each row that is added would break the record, and no credential could be read."""
        mark = {"name": "secret key", "value": self._secret.hash("mark")}
        await self._db.write(Write(marks.SET if accept else marks.SET_ONCE, mark))
        if (await self._db.read(marks.FIND, name=mark["name"]))[0].value != mark["value"]:
            raise ConfigError(
                "This database was written with another secret key. Give that one in NARTHEX_SECRET_KEY, or put back "
                "the data folder's `secret`. If it is lost, start once with NARTHEX_ACCEPT_NEW_SECRET_KEY=true."
            )

    def hash_of(self, content: Any) -> str:
        """Equal contents have equal hashes, but nobody can test a guess without the secret key."""
        return self._secret.hash("content", digest(content))

    def _linked(self, row: Json, head: Sequence[Any] | None) -> Json:
        return self._next(Link(*head or ()), row)._asdict()

    def _next(self, last: Link, row: Any) -> Link:
        text = f"{last} {row['at']!r} {row['kind']} {row['actor']} {row['facts']}"
        return Link(last.number + 1, self._secret.hash("audit", text))

    async def _batches(self, after: int) -> AsyncIterator[Sequence[Row[Any]]]:
        while rows := await self._db.read(audit.AFTER, after=after, limit=BATCH):
            yield rows
            after = rows[-1].number

    async def lines(self, after: int) -> AsyncIterator[str]:
        """As JSON Lines."""
        async for rows in self._batches(after):
            yield await asyncio.to_thread("".join, map(_line, rows))

    async def verify(self, known: Link | None) -> Finding:
        """`known` is a head from an earlier time, without which the loss of the last rows leaves no trace."""
        last, problems = Link(), list[str]()
        async for rows in self._batches(-(2**62)):
            last = await asyncio.to_thread(self._follow, last, rows, known, problems)
        if known and known.number > last.number:
            problems.append(f"The record ends at row {last.number}, but once reached row {known.number}.")
        told = (
            problems
            if len(problems) <= 10
            else [*problems[:5], f"There are {len(problems) - 10} more.", *problems[-5:]]
        )
        return Finding(last.number, str(last), " ".join(told) or None)

    def _follow(self, last: Link, rows: Sequence[Row[Any]], known: Link | None, problems: list[str]) -> Link:
        for row in rows:
            due, last = self._next(last, row._mapping), Link(row.number, row.hash)
            if last.number != due.number:
                problems.append(f"Row {due.number} is missing.")
            elif last != due:
                problems.append(f"Row {row.number} was changed, or was written with another secret key.")
            elif known and known.number == last.number and known != last:
                problems.append(f"Row {row.number} is not the one in the given head.")
        return last


def _line(row: Row[Any]) -> str:
    fields = {"number": row.number, "at": row.at, "kind": row.kind, "actor": row.actor}
    return dumps(fields | json.loads(row.facts) | {"hash": row.hash}) + "\n"
