"""Statements on the addresses that are told when a run pauses or ends."""

from sqlalchemy import bindparam as given
from sqlalchemy import delete, insert, select, update

from app.db.tables import runs, webhooks

_one = (webhooks.c.run_id == given("run"), webhooks.c.id == given("webhook"))

ADD = insert(webhooks)
CHANGE = update(webhooks).where(*_one)
DELETE = delete(webhooks).where(*_one)
OF_RUN = select(webhooks).where(webhooks.c.run_id == given("run")).order_by(webhooks.c.id)
PENDING = select(webhooks, runs.c.chat_id).join(runs).where(webhooks.c.told.is_not(None))
