"""Statements on what was spent, and on how fast."""

from typing import Any, Literal

from sqlalchemy import ColumnElement, Select, delete, func, select, text
from sqlalchemy import bindparam as given

from app.db.tables import journal, rates, runs, spending

Grouping = Literal["day", "owner", "tenant", "agent", "model"]
AMOUNTS = ("model_calls", "input_tokens", "output_tokens", "dollars")

_c = spending.c
_sums = [func.sum(_c[name]).label(name) for name in AMOUNTS]
_of_runs = [func.sum(runs.c.usage[name].as_float()).label(name) for name in AMOUNTS]

# SQLAlchemy has an upsert for each database, but this text suits both.
ADD = text(
    "INSERT INTO spending (owner, day, agent, model, tenant, model_calls, input_tokens, output_tokens, dollars) "
    "VALUES (:owner, :day, :agent, :model, :tenant, :model_calls, :input_tokens, :output_tokens, :dollars) "
    "ON CONFLICT (owner, day, agent, model) DO UPDATE SET "
    + "".join(f"{name} = spending.{name} + excluded.{name}, " for name in AMOUNTS[:-1])
    + "dollars = coalesce(spending.dollars + excluded.dollars, spending.dollars, excluded.dollars)"
)
TOTAL = {per: select(*_sums).where(_c[per] == given("name"), _c.day >= given("since")) for per in ("owner", "tenant")}
BEFORE_IN_CHAT = select(*_of_runs).where(runs.c.chat_key == given("chat"), runs.c.id != given("run"))
OF_STEPS = select(journal.c.path, journal.c.value).where(
    journal.c.run_id == given("run"), journal.c.input == given("input")
)
PRUNE = delete(spending).where(_c.day < given("before"))

RATE = select(rates.c.free_at).where(rates.c.key == given("key"))
SET_RATE = text(
    "INSERT INTO rates (key, free_at) VALUES (:key, :free_at) "
    "ON CONFLICT (key) DO UPDATE SET free_at = excluded.free_at"
)


def by_day(*among: ColumnElement[bool]) -> Select[Any]:
    return select(*_sums).where(*among)


def owners(among: ColumnElement[bool]) -> Select[Any]:
    return select(_c.owner).where(among).distinct().order_by(_c.owner)


def grouped(total: Select[Any], by: Grouping) -> Select[Any]:
    return total.add_columns(_c[by].label("key")).group_by(_c[by]).order_by(_c[by])


def of_chats(owner: str, since: float, until: float) -> Select[Any]:
    among = runs.c.owner == owner, runs.c.created_at >= since, runs.c.created_at < until
    return select(*_of_runs, runs.c.chat_id.label("key")).where(*among).group_by(runs.c.chat_id).order_by("key")
