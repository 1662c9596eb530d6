"""Statements on what owners sign in to MCP servers with."""

from sqlalchemy import bindparam as given
from sqlalchemy import delete, insert, select, update

from app.db.tables import credentials

_one = credentials.c.owner == given("whose"), credentials.c.server == given("at")

ADD = insert(credentials)
DELETE = delete(credentials).where(*_one)
FIND = select(credentials).where(*_one)
SWAP = update(credentials).where(*_one, credentials.c.sealed == given("was"))
DELETE_UNCHANGED = DELETE.where(credentials.c.sealed == given("was"))
HOLDERS = (
    select(credentials.c.owner).where(credentials.c.server == given("at")).order_by(credentials.c.updated_at.desc())
)
