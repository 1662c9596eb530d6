"""Statements on keys, and on the sessions and sign-in codes that are made from them."""

from typing import Any

from sqlalchemy import Select, delete, insert, select, update
from sqlalchemy import bindparam as given

from app.db.tables import keys
from app.db.tenants import within

_c = keys.c

ADD = insert(keys)
FIND = select(keys).where(_c.id == given("id"), _c.kind == "key")
BY_HASH = select(keys).where(_c.hash == given("hash"))
REVOKE = update(keys).where((_c.id == given("key")) | (_c.parent == given("key")), _c.revoked_at.is_(None))
END = delete(keys).where(_c.hash == given("of"), _c.kind != "key")
SWEEP = delete(keys).where(_c.kind != "key", _c.expires_at < given("now"))


def listed(tenant: str | None, after: str, limit: int) -> Select[Any]:
    return select(keys).where(_c.kind == "key", within(_c.owner, tenant), _c.id > after).order_by(_c.id).limit(limit)
