"""Statements on all that belongs to one owner, or that has grown old."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, Table, delete, exists, select, tuple_, update
from sqlalchemy import bindparam as given

from app.core.events import LIVE
from app.db import tables
from app.db.tables import chats, documents, memories, runs, spending

OWNED = [table for table in tables.metadata.sorted_tables if "owner" in table.c]
NOTES = (
    "events",
    "journal",
    "intents",
    "submissions",
    "webhooks",
    "outbox",
    "retellings",
    "orders",
    "files",
)  # on what is exported
EXPORTED = [table for table in OWNED if table.name not in NOTES]
UNEXPORTED = {"hash", "sealed", "vector", "words", "specs", "facts"}

ERASE = {table.name: delete(table).where(table.c.owner == given("whose")) for table in OWNED}
ANY = [select(table.c.owner).where(table.c.owner == given("owner")).limit(1) for table in OWNED]
DISOWN_SPENDING = update(spending).where(spending.c.owner == given("whose"))
CHATS = select(chats.c.id).where(chats.c.owner == given("owner")).limit(1000)

_is_live = exists().where(runs.c.chat_key == chats.c.key, runs.c.status.in_(LIVE))
OLD_CHATS = select(chats.c.owner, chats.c.id).where(chats.c.updated_at < given("before"), ~_is_live).limit(1000)
OLD_DOCUMENTS = (
    select(documents).where(documents.c.created_at < given("before"), documents.c.status != "deleted").limit(1000)
)
OLD_MEMORIES = select(memories.c.id).where(memories.c.updated_at < given("before"), ~memories.c.pinned).limit(1000)


def rows_of(table: Table, owner: str, after: Sequence[Any] | None) -> Select[Any]:
    key = table.primary_key.columns
    found = select(*(column for column in table.c if column.name not in UNEXPORTED)).where(table.c.owner == owner)
    return (found.where(tuple_(*key) > tuple(after)) if after else found).order_by(*key).limit(50)
