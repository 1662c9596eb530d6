"""Statements on the few values that belong to the whole installation."""

from sqlalchemy import bindparam as given
from sqlalchemy import delete, select, text

from app.db.tables import marks

_ADD = "INSERT INTO marks (name, value) VALUES (:name, :value) ON CONFLICT (name) DO"

FIND = select(marks.c.value).where(marks.c.name == given("name"))
SET = text(f"{_ADD} UPDATE SET value = excluded.value")
SET_ONCE = text(f"{_ADD} NOTHING")
SETTLE = text(f"{_ADD} UPDATE SET value = marks.value RETURNING value")
DELETE = delete(marks).where(marks.c.name == given("name"))
