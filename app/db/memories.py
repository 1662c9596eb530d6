"""Statements on memories."""

from typing import Any

from sqlalchemy import Text, Update, cast, delete, exists, insert, literal_column, select, update
from sqlalchemy import bindparam as given

from app.db.tables import memories, retellings

_c, _other, _again = memories.c, memories.alias().c, retellings.c
_shown = select(*(column for column in _c if column.name != "vector"))

ADD = insert(memories)
CHANGE = update(memories).where(_c.id == given("memory"))
DELETE = delete(memories).where(_c.id == given("memory"))
ASKED_IN_LINE = select(_c.id).where(_c.line == given("first"), _c.asked | _c.pinned).limit(1)
DELETE_LINE = delete(memories).where(_c.line == given("first"))
_in_chat = _c.owner == given("whose"), _c.chat_id == given("chat")
IN_CHAT = select(_c.holder).where(*_in_chat).distinct()
DELETE_IN_CHAT = delete(memories).where(*_in_chat)
JOIN_LINE = update(memories).where(_c.line == given("first"))
ADD_RETELLING = insert(retellings)
DELETE_RETELLINGS = delete(retellings).where(_again.owner == given("whose"), _again.chat_id == given("chat"))
_heir = select(_again.owner).where(_again.memory_id == _c.id).order_by(_again.owner, _again.chat_id).limit(1)
HAND_ON = (
    update(memories)
    .where(*_in_chat, _heir.exists())
    .values(
        owner=_heir.scalar_subquery(),
        chat_id=_heir.with_only_columns(_again.chat_id).scalar_subquery(),
        updated_at=_c.updated_at + literal_column("1"),  # so that the graph sees the change
    )
)


def _reviving(is_doomed: Any) -> Update:
    """The latest memory that will be left of each line."""
    outranked = exists().where(_other.line == _c.line, ~is_doomed, (_other.id > _c.id) | _other.superseded_by.is_(None))
    lines = select(_other.line).where(is_doomed)
    return update(memories).where(_c.line.in_(lines), ~outranked).values(superseded_by=literal_column("NULL"))


REVIVE = _reviving((_other.owner == given("whose")) & _other.chat_id.is_not_distinct_from(given("chat")))
REVIVE_AFTER_OWNER = _reviving(_other.owner == given("whose"))
DELETE_OF_OWNER = delete(memories).where(_c.owner == given("whose"))
AMONG = _shown.where(_c.id.in_(given("ids", expanding=True)))
HOLDERS = select(_c.holder).distinct()
HOLDERS_OF = HOLDERS.where(_c.owner == given("owner"))
CURRENT = (
    _shown.where(_c.holder == given("holder"), _c.superseded_by.is_(None), _c.id > given("after"))
    .order_by(_c.id)
    .limit(1000)
)
RECENT_OF_OWNER = (
    _shown.where((_c.owner == given("owner")) | (_c.holder == given("team")), _c.id < given("before"))
    .order_by(_c.id.desc())
    .limit(given("limit"))
)
VERSIONS = select(_c.id, _c.updated_at).where(_c.superseded_by.is_(None), cast(_c.entities, Text) != "[]")
VECTORS = select(_c.id, _c.text, _c.vector).where(_c.id.in_(given("ids", expanding=True)), _c.embedder == given("by"))
EMBED = CHANGE.where(_c.text == given("said"))
