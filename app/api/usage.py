"""/api/usage"""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel
from sqlalchemy import Row

from app.api.common import Caller, Identified, Limit, Offset, Page, example
from app.db import spending
from app.db.tables import spending as table
from app.db.tenants import within
from app.team.ledger import day_of, span_of
from app.team.spec import Measure

router = APIRouter(prefix="/api", tags=["operations"])

Moment = Annotated[float, Query(ge=0, le=1e11, description="In seconds since 1970. Its whole day, in UTC, counts.")]
TOTAL = {"model_calls": 2, "input_tokens": 412, "output_tokens": 31, "dollars": 0.0017}


class Amounts(BaseModel):
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float | None = None


class Line(Amounts):
    key: str


class Standing(BaseModel):
    scope: str
    name: str | None
    period: str | None
    measure: Measure
    limit: float
    used: float | None
    """None for a budget that each run or chat has afresh."""


class Report(Page[Line]):
    total: Amounts
    budgets: list[Standing]


def _known(row: Row[Any]) -> dict[str, Any]:
    return {name: value for name, value in row._asdict().items() if value is not None}


@router.get("/usage", responses=example({"items": [{"key": "2027-01-04", **TOTAL}], "total": TOTAL, "budgets": []}))
async def report_usage(
    caller: Caller,
    by: spending.Grouping | Literal["chat"] = "day",
    since: Moment = 0,
    until: Moment = 1e11,
    cursor: Offset = 0,
    limit: Limit = 1000,
) -> Report:
    """What the caller has spent, or for an admin, all whom they administer. By chat, it is always the caller's own."""
    identity, db = caller.identity, caller.runtime.db
    wide = identity.role == "admin" and by != "chat"
    whose = within(table.c.owner, identity.reach) if wide else table.c.owner == caller.owner
    total = spending.by_day(whose, table.c.day.between(day_of(since), day_of(until)))
    if by == "chat":
        lines = spending.of_chats(caller.owner, since - since % 86_400, until - until % 86_400 + 86_400)
    else:
        lines = spending.grouped(total, by)
    rows = await db.read(lines.offset(cursor).limit(limit + 1))
    return Report(
        items=[Line(**_known(row)) for row in rows[:limit]],
        next=str(cursor + limit) if rows[limit:] else None,
        total=Amounts(**_known((await db.read(total))[0])),
        budgets=await _standings(caller, [row.owner for row in await db.read(spending.owners(whose))]),
    )


async def _standings(caller: Identified, spenders: list[str]) -> list[Standing]:
    found = []
    for budget in caller.runtime.library.catalog.config.budgets:
        bound = filter(budget.applies_to, [caller.owner, *spenders])
        for name, owner in {span_of(budget, one)["name"] if budget.is_shared else None: one for one in bound}.items():
            spent = await caller.runtime.team.ledger.spent(budget, owner) if name else None
            about: dict[str, Any] = {"scope": budget.per, "name": name, "period": budget.period}
            found += [
                Standing(**about, measure=measure, limit=most, used=spent and getattr(spent, measure))
                for measure, most in budget.limits.items()
            ]
    return found
