"""Statements on schedules and their history."""

from sqlalchemy import bindparam as given
from sqlalchemy import delete, func, insert, select, update

from app.db.tables import firings, runs, schedules

_c, _fired = schedules.c, firings.c

ADD = insert(schedules)
CHANGE = update(schedules).where(_c.id == given("schedule"))
MOVE_ON = CHANGE.where(_c.next_at == given("due"))
DELETE = delete(schedules).where(_c.id == given("schedule"))
FIND = select(schedules).where(_c.id == given("id"))
LISTED = (
    select(schedules).where(_c.owner == given("owner"), _c.id > given("after")).order_by(_c.id).limit(given("limit"))
)
COUNT = select(func.count()).where(_c.owner == given("owner"))
CONFIGURED = select(schedules).where(_c.source == "config")
DUE = select(schedules).where(_c.next_at <= given("now")).order_by(_c.next_at)
NEXT = select(func.min(_c.next_at)).where(_c.next_at > given("now"))

ADD_FIRING = insert(firings)
HISTORY = (
    select(_fired.due_at, func.coalesce(runs.c.status, _fired.status).label("status"))
    .add_columns(_fired.run_id, _fired.chat_id, _fired.detail)
    .outerjoin(runs, runs.c.id == _fired.run_id)
    .where(_fired.schedule_id == given("schedule"), _fired.due_at < given("before"))
    .order_by(_fired.due_at.desc())
    .limit(given("limit"))
)
LAST_RUN = HISTORY.where(_fired.run_id.is_not(None))
PRUNE = delete(firings).where(_fired.due_at < given("before"))
