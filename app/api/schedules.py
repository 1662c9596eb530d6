"""/api/schedules"""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from app.api.common import Caller, Cursor, Limit, Page, Person, cursor_at, example, page, page_example, read_cursor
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


@router.post("", responses=example(SCHEDULE))
async def add_schedule(caller: Person, body: NewSchedule) -> ScheduleView:
    await caller.catalog.acting(body.agent)
    return ScheduleView.model_validate(await caller.runtime.schedules.add(caller.owner, body, "api"))


@router.get("", responses=page_example(SCHEDULE))
async def list_schedules(caller: Caller, cursor: Cursor = None, limit: Limit = 100) -> Page[ScheduleView]:
    rows = await caller.runtime.schedules.listed(caller.owner, cursor or "", limit + 1)
    return page(rows, limit, ScheduleView.model_validate, lambda row: row.id)


@router.patch("/{id}", responses=example(SCHEDULE))
async def pause_schedule(caller: Person, id: str, body: Pause) -> ScheduleView:
    schedules = caller.runtime.schedules
    await schedules.pause(await schedules.find(caller.owner, id), body.paused)
    return ScheduleView.model_validate(await schedules.find(caller.owner, id))


@router.delete("/{id}", responses=example({"deleted": ID}))
async def delete_schedule(caller: Person, id: str) -> dict[str, str]:
    """With its history. The chats that it began stay."""
    schedules = caller.runtime.schedules
    await schedules.delete(await schedules.find(caller.owner, id))
    return {"deleted": id}


@router.get("/{id}/history", responses=page_example({"due_at": 1799053200.0, "status": "completed", "run_id": ID}))
async def list_firings(caller: Caller, id: str, cursor: Cursor = None, limit: Limit = 50) -> Page[Firing]:
    """Latest first."""
    schedules = caller.runtime.schedules
    rows = await schedules.history(await schedules.find(caller.owner, id), read_cursor(cursor)[0], limit + 1)
    return page(rows, limit, Firing.model_validate, lambda row: cursor_at(row.due_at, ""))
