"""Statements on requests for a decision, and on the grants that remember one."""

from typing import Any

from sqlalchemy import Select, delete, func, insert, or_, select, update
from sqlalchemy import bindparam as given

from app.core.identity import Identity
from app.db.tables import grants, requests
from app.db.tenants import within

_open = requests.c.open.is_(True)

ADD = insert(requests)
DECIDE = update(requests).where(requests.c.id == given("request"), _open)
FIND = select(requests).where(requests.c.id == given("id"))
FRONTEND_CALL = select(requests).where(
    requests.c.tool_call_id == given("call"),
    requests.c.kind == "frontend",
    requests.c.owner == given("owner"),
    requests.c.chat_id == given("chat_id"),
)
OF_RUN = select(requests).where(requests.c.run_id == given("run")).order_by(requests.c.id)
COUNT_OPEN = select(func.count()).where(_open)
NEXT_TO_EXPIRE = (
    select(requests).where(_open, requests.c.expires_at.is_not(None)).order_by(requests.c.expires_at).limit(1)
)


def open_to(identity: Identity, after: str, limit: int) -> Select[Any]:
    whose = within(requests.c.owner, identity.reach) if identity.oversees else requests.c.owner == identity.owner
    found = select(requests).where(_open, whose, requests.c.id > after, requests.c.kind != "frontend")
    return found.order_by(requests.c.id).limit(limit)


_in_force = (grants.c.owner == given("owner"), or_(grants.c.expires_at.is_(None), grants.c.expires_at > given("now")))

ADD_GRANT = insert(grants)
REVOKE = delete(grants).where(grants.c.id == given("grant"), grants.c.owner == given("of"))
GRANTS = select(grants).where(*_in_force, grants.c.id > given("after")).order_by(grants.c.id).limit(given("limit"))
FIND_GRANT = select(grants.c.id).where(
    *_in_force,
    grants.c.tool == given("tool"),
    grants.c.fingerprint == given("fingerprint"),
    or_(grants.c.chat_key.is_(None), grants.c.chat_key == given("chat")),
)
