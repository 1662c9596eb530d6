"""/api/schedules"""

from functools import partial
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel
from sqlalchemy import Row

from app.api.common import (
    Caller,
    ClientId,
    Cursor,
    Identified,
    Limit,
    Page,
    Person,
    cursor_at,
    example,
    page,
    page_example,
    read_cursor,
)
from app.core.events import Status
from app.runtime.schedules import NewSchedule, Source

router = APIRouter(prefix="/api/schedules", tags=["schedules"])

ID = "665f1c0a3b2e1d4c9a7f03b58e6d2a41"
SCHEDULE = {"id": ID, "name": "News", "cron": "0 9 * * 1", "timezone": "UTC", "paused": False, "next_at": 1799053200.0}


class ScheduleView(BaseModel, from_attributes=True):
    id: str
    name: str
    cron: str
    timezone: str
    agent: str
    query: str
    missed: str
    paused: bool
    source: Source
    next_at: float | None


class Firing(BaseModel, from_attributes=True):
    due_at: float
    status: Status | Literal["started", "missed", "skipped", "refused"]
    """Its run's, for as long as that is kept."""
    run_id: str | None
    chat_id: str | None
    detail: str | None


class Pause(BaseModel, extra="forbid", json_schema_extra={"examples": [{"paused": True}]}):
    paused: bool


def _view(caller: Identified, row: Row[Any]) -> ScheduleView:
    """What it asks is its owner's business."""
    return ScheduleView.model_validate(row._asdict() | ({} if row.owner == caller.owner else {"query": ""}))


@router.post("", responses=example(SCHEDULE))
async def add_schedule(caller: Person, body: NewSchedule) -> ScheduleView:
    await caller.catalog.acting(body.agent)
    body.query = await caller.runtime.screened_text(body.query)
    return ScheduleView.model_validate(await caller.runtime.schedules.add(caller.owner, body, "api"))


@router.get("", responses=page_example(SCHEDULE))
async def list_schedules(
    caller: Caller, owner: ClientId | None = None, cursor: Cursor = None, limit: Limit = 100
) -> Page[ScheduleView]:
    """The caller's own. An admin can name another owner, to stop theirs."""
    whose = owner or caller.owner
    allowed = whose == caller.owner or caller.identity.administers(whose)
    rows = await caller.runtime.schedules.listed(whose, cursor or "", limit + 1) if allowed else []
    return page(rows, limit, partial(_view, caller), lambda row: row.id)


@router.patch("/{id}", responses=example(SCHEDULE))
async def pause_schedule(caller: Person, id: str, body: Pause) -> ScheduleView:
    schedules = caller.runtime.schedules
    await schedules.pause(caller.identity, await schedules.find(caller.identity, id), body.paused)
    return _view(caller, await schedules.find(caller.identity, id))


@router.delete("/{id}", responses=example({"deleted": ID}))
async def delete_schedule(caller: Person, id: str) -> dict[str, str]:
    """With its history. The chats that it began stay."""
    schedules = caller.runtime.schedules
    await schedules.delete(caller.identity, await schedules.find(caller.identity, id))
    return {"deleted": id}


@router.get("/{id}/history", responses=page_example({"due_at": 1799053200.0, "status": "completed", "run_id": ID}))
async def list_firings(caller: Caller, id: str, cursor: Cursor = None, limit: Limit = 50) -> Page[Firing]:
    """Latest first."""
    schedules = caller.runtime.schedules
    rows = await schedules.history(await schedules.find(caller.identity, id), read_cursor(cursor)[0], limit + 1)
    return page(rows, limit, Firing.model_validate, lambda row: cursor_at(row.due_at, ""))
