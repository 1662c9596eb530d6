"""Statements on what owners sign in to MCP servers with."""

from sqlalchemy import bindparam as given
from sqlalchemy import delete, insert, select

from app.db.tables import credentials

_one = credentials.c.owner == given("whose"), credentials.c.server == given("at")

ADD = insert(credentials)
DELETE = delete(credentials).where(*_one)
FIND = select(credentials).where(*_one)
