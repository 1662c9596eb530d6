"""What past runs did, as their records tell it."""

import asyncio
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json

from app.core.encoding import Json
from app.core.messages import Message
from app.core.outputs import text_of
from app.db import chats, learning
from app.db.database import Database
from app.knowledge.words import ends_of

MOST_CALLS = 50
TOLD = '{"type":"planned"', '{"type":"tool_result"'


class Past(BaseModel, defer_build=True):
    id: str
    owner: str
    chat_id: str
    agent: str
    question: str = ""
    answer: str
    status: str
    error: str | None
    feedback: Json | None
    plan: list[str] = []
    calls: list[tuple[str, str]] = []
    """Each is a tool and its outcome."""
    ended_at: float
    shared_key: bool
    """It came over /v1, where one owner may be many people."""


async def pasts(db: Database, ids: Sequence[str]) -> list[Past]:
    rows = await db.read(learning.RUNS, ids=ids)
    found = {row.id: _past(row) for row in rows}
    for row in await db.read(learning.QUESTIONS, ids=list(found)):
        if not (message := Message.parse("user", row.body)).withheld:
            found[row.run_id].question = message.text[:2000]
    for row in await db.read(learning.OUTLINES, ids=[row.id for row in rows if not row.outline]):
        past = found[row.run_id]
        for event in (from_json(line) for line in row.lines.split("\n") if line.startswith(TOLD)):
            if event["type"] == "planned":
                past.plan = [task["title"] for task in event["tasks"]]
            elif len(past.calls) < MOST_CALLS:
                past.calls.append((event["tool"], event["status"]))
    return list(found.values())


async def said_in(db: Database, chat_key: str) -> str:
    """What the user and the assistant said, and no tool. Of a long chat, its two ends.

    Nothing, if the agent remembered or forgot in it: a summary would bring back, or spread, what was settled there.
    """
    if await db.first(learning.USED_MEMORY, chat=chat_key):
        return ""
    rows = [row for row in await db.read(chats.MESSAGES, chat=chat_key) if row.role in ("user", "assistant")]
    said = await asyncio.to_thread(lambda: [Message.parse(row.role, row.body) for row in rows])
    return ends_of("\n".join(f"{one.role}: {one.text[:2000]}" for one in said if not one.withheld), 20_000)


def _past(row: Any) -> Past:
    answer, error = text_of(row.output or "")[:2000], row.error and row.error["detail"][:500]
    names = {name: getattr(row, name) for name in ("id", "owner", "chat_id", "agent", "status", "feedback")}
    names["plan"], names["calls"] = row.outline or ([], [])
    return Past(**names, answer=answer, error=error, ended_at=row.updated_at, shared_key=bool(row.label))
