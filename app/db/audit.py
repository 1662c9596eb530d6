"""Statements on the audit record, which is only ever added to."""

from sqlalchemy import bindparam as given
from sqlalchemy import insert, select

from app.db.tables import audit

ADD = insert(audit)
HEAD = select(audit.c.number, audit.c.hash).order_by(audit.c.number.desc()).limit(1)
AFTER = select(audit).where(audit.c.number > given("after")).order_by(audit.c.number).limit(given("limit"))
