"""Statements on requests for a decision, and on the grants that remember one."""

from sqlalchemy import bindparam as given
from sqlalchemy import delete, insert, or_, select, update

from app.db.tables import grants, requests

_open = requests.c.open.is_(True)

ADD = insert(requests)
DECIDE = update(requests).where(requests.c.id == given("request"), _open)
FIND = select(requests).where(requests.c.id == given("id"), requests.c.owner == given("owner"))
FRONTEND_CALL = select(requests).where(
    requests.c.tool_call_id == given("call"),
    requests.c.kind == "frontend",
    requests.c.owner == given("owner"),
    requests.c.chat_id == given("chat_id"),
)
OF_RUN = select(requests).where(requests.c.run_id == given("run")).order_by(requests.c.id)
OPEN = (
    select(requests)
    .where(_open, requests.c.owner == given("owner"), requests.c.id > given("after"), requests.c.kind != "frontend")
    .order_by(requests.c.id)
    .limit(given("limit"))
)
NEXT_TO_EXPIRE = (
    select(requests).where(_open, requests.c.expires_at.is_not(None)).order_by(requests.c.expires_at).limit(1)
)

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
