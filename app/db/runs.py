"""Statements on runs, their events and their journals."""

from typing import Any

from sqlalchemy import Select, Text, case, delete, exists, func, insert, select, tuple_, update
from sqlalchemy import bindparam as given

from app.core.events import ENDINGS, LIVE
from app.db.tables import chats, events, intents, journal, requests, runs, submissions

_changed = runs.c.updated_at, runs.c.id

ADD = insert(runs)
CHANGE = update(runs).where(runs.c.id == given("run"))
FIND = select(runs).where(runs.c.id == given("id"), runs.c.owner == given("owner"))
RECENT = (
    select(runs)
    .where(runs.c.owner == given("owner"), runs.c.id < given("before"))
    .order_by(runs.c.id.desc())
    .limit(given("limit"))
)
_chat = select(chats.c.key).where(chats.c.owner == given("owner"), chats.c.id == given("chat_id"))
RECENT_IN_CHAT = RECENT.where(runs.c.chat_key == _chat.scalar_subquery())
_label = given("label", type_=Text)
_latest = select(runs).where(runs.c.owner == given("owner")).order_by(runs.c.id.desc())
LABELLED = _latest.where(runs.c.label == _label).limit(5)
LABELLED_LIKE = _latest.where(runs.c.label.between(_label, _label + "~")).limit(20)


def search(owner: str, chat_id: str | None, status: str | None, since: float) -> Select[Any]:
    """The runs that match, most recently changed first."""
    found = select(runs).where(runs.c.owner == owner, runs.c.updated_at >= since)
    if chat_id:
        found = found.where(runs.c.chat_key == _chat.params(owner=owner, chat_id=chat_id).scalar_subquery())
    return (found.where(runs.c.status == status) if status else found).order_by(*(key.desc() for key in _changed))


def count(found: Select[Any]) -> Select[int]:
    return found.with_only_columns(func.count()).order_by(None)


def page(found: Select[Any], before: tuple[float, str], limit: int) -> Select[Any]:
    return found.where(tuple_(*_changed) < before).limit(limit)


# A stored run that waits on a call in flight has lost that call, so it must go on.
_cut_off = exists().where(requests.c.run_id == runs.c.id, requests.c.in_flight, requests.c.decision.is_(None))
_status = case((_cut_off, "running"), else_=runs.c.status)
LIVE_IN_CHAT = (
    select(runs.c.id, _status.label("status"))
    .where(runs.c.chat_key == given("chat"), runs.c.status.not_in(ENDINGS))
    .order_by(runs.c.id)
)
STATUS = select(runs.c.status).where(runs.c.id == given("id"))
COUNT_LIVE = select(runs.c.status, func.count().label("runs")).where(runs.c.status.in_(LIVE)).group_by(runs.c.status)
TO_RESUME = select(runs.c.owner, runs.c.chat_id).where(runs.c.status.in_(LIVE), _status != "waiting").distinct()
TO_RESUME_SINCE = TO_RESUME.where(runs.c.updated_at < given("since"))

ADD_EVENTS = insert(events)
EVENTS = (
    select(events.c.attempt, events.c.last, events.c.lines)
    .where(
        events.c.run_id == given("run"),
        tuple_(events.c.attempt, events.c.last) > tuple_(given("attempt"), given("number")),
    )
    .order_by(events.c.attempt, events.c.last)
    .limit(50)
)

RECORD = insert(journal)
JOURNAL = select(journal).where(journal.c.run_id == given("run"))

INTEND = insert(intents)
SETTLE = delete(intents).where(intents.c.run_id == given("run"), intents.c.path == given("at"))
INTENTS = select(intents).where(intents.c.chat_key == given("chat"))
IN_DOUBT = (
    select(chats.c.id)
    .join(intents)
    .where(intents.c.owner == given("owner"), intents.c.tool == given("tool"), intents.c.arguments == given("hash"))
)

ADD_SUBMISSION = insert(submissions)
FIND_SUBMISSION = (
    select(submissions, runs.c.chat_id)
    .join(runs)
    .where(submissions.c.owner == given("owner"), submissions.c.key == given("key"))
)
