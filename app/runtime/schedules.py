"""Keeps the schedules, whether they come from `narthex.yaml`, the API or an agent."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import Row

from app.core.encoding import Json, digest, new_id
from app.core.errors import Conflict, Invalid, NotFound
from app.core.identity import Identity
from app.db import schedules
from app.db.database import Database
from app.db.writer import Write
from app.runtime.duties import Duties
from app.team.audit import Audit
from app.team.timetable import ScheduleSpec, Timetable, Words, next_time

Source = Literal["config", "api", "agent"]
MOST = 100


class NewSchedule(Timetable, json_schema_extra={"examples": [{"name": "News", "cron": "0 9 * * 1", "query": "Hi"}]}):
    name: Words = Field(max_length=100)


class Schedules:
    def __init__(self, db: Database, audit: Audit, duties: Duties) -> None:
        self._db, self._audit, self._duties = db, audit, duties

    async def add(self, owner: str, wanted: NewSchedule, source: Source) -> Row[Any]:
        if (await self._db.read(schedules.COUNT, owner=owner))[0][0] >= MOST:
            raise Invalid(f"An owner can have {MOST} schedules. Delete one first.")
        row = _row(id := new_id(), owner, wanted.name, source, wanted)
        await self._commit("schedule_added", owner, id, Write(schedules.ADD, row))
        return await self.find(Identity(owner, "user"), id)

    async def find(self, by: Identity, id: str) -> Row[Any]:
        """One of the caller's own, or of someone whom they administer."""
        row = await self._db.first(schedules.FIND, id=id)
        if not (row and (row.owner == by.owner or by.administers(row.owner))):
            raise NotFound(f"No schedule '{id[:100]}'. GET /api/schedules lists them.")
        return row

    async def listed(self, owner: str, after: str, limit: int) -> Sequence[Row[Any]]:
        return await self._db.read(schedules.LISTED, owner=owner, after=after, limit=limit)

    async def history(self, schedule: Row[Any], before: float, limit: int) -> Sequence[Row[Any]]:
        return await self._db.read(schedules.HISTORY, schedule=schedule.id, before=before, limit=limit)

    async def pause(self, by: Identity, schedule: Row[Any], paused: bool) -> None:
        """The times that pass meanwhile are not made up for."""
        if paused != schedule.paused:
            due = None if paused else next_time(schedule.cron, schedule.timezone, time.time())
            change = Write(schedules.CHANGE, {"schedule": schedule.id, "paused": paused, "next_at": due})
            await self._commit("schedule_paused" if paused else "schedule_resumed", by.owner, schedule.id, change)

    async def delete(self, by: Identity, schedule: Row[Any]) -> None:
        if schedule.source == "config":
            raise Conflict("This schedule is in narthex.yaml. Remove it there, or pause it.")
        removal = Write(schedules.DELETE, {"schedule": schedule.id})
        await self._commit("schedule_deleted", by.owner, schedule.id, removal)

    async def _commit(self, kind: str, actor: str, id: str, write: Write) -> None:
        await self._db.write(write, self._audit.entry(kind, actor, schedule_id=id))
        self._duties.wake("schedules")

    async def adopt(self, configured: Mapping[str, ScheduleSpec]) -> None:
        """One that keeps its name and its owner keeps its history, and one that keeps its times too keeps its place."""
        stored, writes = {row.id: row for row in await self._db.read(schedules.CONFIGURED)}, []
        for name, spec in configured.items():
            row = _row(id := digest(name, spec.owner), spec.owner, name, "config", spec)
            if not (old := stored.pop(id, None)):
                writes.append(Write(schedules.ADD, row))
            elif changed := [key for key in Timetable.model_fields if row[key] != getattr(old, key)]:
                moved = not old.paused and {"cron", "timezone"}.intersection(changed)
                values = {key: row[key] for key in (*changed, *["next_at"] * bool(moved))}
                writes.append(Write(schedules.CHANGE, {"schedule": id, **values}))
        if writes := [*writes, *(Write(schedules.DELETE, {"schedule": id}) for id in stored)]:
            with suppress(Conflict):  # another replica has just added them
                await self._db.write(*writes)
            self._duties.wake("schedules")


def _row(id: str, owner: str, name: str, source: Source, wanted: Timetable) -> Json:
    names = {"id": id, "owner": owner, "name": name, "source": source, "paused": False}
    times = {"created_at": (now := time.time()), "next_at": next_time(wanted.cron, wanted.timezone, now)}
    return wanted.model_dump(include=set(Timetable.model_fields)) | names | times
