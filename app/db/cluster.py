"""Statements on tenures and orders."""

from sqlalchemy import bindparam as given
from sqlalchemy import delete, insert, select, text, true, update

from app.db.tables import orders, tenures

_o = orders.c
_ours = tenures.c.chat == given("of"), tenures.c.attempt == given("mine")

_ADD = "INSERT INTO tenures (chat, attempt) VALUES (:of, :mine) ON CONFLICT (chat) DO"

TAKE_FREE_CHAT = text(f"{_ADD} NOTHING")
TAKE_CHAT = text(f"{_ADD} UPDATE SET attempt = excluded.attempt WHERE tenures.attempt < excluded.attempt")
# An update, since its lock on the row makes a takeover wait until this transaction has ended.
FENCE = update(tenures).where(*_ours).values(attempt=tenures.c.attempt)
LEAVE_CHAT = delete(tenures).where(*_ours)

ADD_ORDER = insert(orders)
TAKE_ORDERS = update(orders).where(_o.chat == given("of"), ~_o.taken, _o.expires_at > given("now")).values(taken=true())
TAKEN = select(_o.id, _o.body).where(_o.chat == given("of"), _o.taken, _o.answer.is_(None)).order_by(_o.id)
ANSWER = update(orders).where(_o.id == given("order")).values(body="")
ANSWERED = select(_o.answer).where(_o.id == given("order"))
DELETE_ORDER = delete(orders).where(_o.id == given("order"))
WITHDRAW = DELETE_ORDER.where(~_o.taken)
SWEEP = delete(orders).where(_o.expires_at < given("before"))
