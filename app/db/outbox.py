"""Statements on what the operator's webhooks have yet to be told."""

from sqlalchemy import bindparam as given
from sqlalchemy import delete, func, insert, select, update

from app.db.tables import outbox

_c = outbox.c

ADD = insert(outbox)
CHANGE = update(outbox).where(_c.id == given("notice"))
DELETE = delete(outbox).where(_c.id == given("notice"))
# First tries go first, so that a receiver that is down doesn't keep news from the others.
DUE = select(outbox).where(_c.due_at <= given("now")).order_by(_c.tries, _c.id).limit(64)
NEXT = select(func.min(_c.due_at))
COUNT = select(func.count()).select_from(outbox)
