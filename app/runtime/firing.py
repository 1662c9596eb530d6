"""Starts the runs that schedules call for, once each."""

import math
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sqlalchemy import Row

from app.core.encoding import Json
from app.core.errors import Conflict, NarthexError, Overloaded, StorageError, Unavailable
from app.core.events import LIVE
from app.core.identity import Identity
from app.core.messages import Message
from app.db import schedules
from app.db.writer import Write
from app.runtime.admission import RunRequest
from app.team.timetable import next_time

if TYPE_CHECKING:
    from app.runtime.runtime import Runtime

PUNCTUAL_SECONDS = 60


async def fire_due(runtime: "Runtime") -> float | None:
    now, again = time.time(), list[float]()
    for schedule in await runtime.db.read(schedules.DUE, now=now):
        try:
            firing = await _fire(runtime, schedule)
        except Overloaded as error:  # so it stays due
            again.append(time.time() + error.retry_after)
            continue
        following = next_time(schedule.cron, schedule.timezone, time.time())
        with suppress(Conflict):  # it has been deleted, or another replica got here first
            await runtime.db.write(
                Write(
                    schedules.ADD_FIRING,
                    firing | {"schedule_id": schedule.id, "owner": schedule.owner, "due_at": schedule.next_at},
                ),
                Write(schedules.MOVE_ON, {"schedule": schedule.id, "due": schedule.next_at, "next_at": following}),
            )
    ((soonest,),) = await runtime.db.read(schedules.NEXT, now=now)
    return min(filter(None, [soonest, *again]), default=None)


async def _fire(runtime: "Runtime", schedule: Row[Any]) -> Json:
    """The chat's id is made from the time, so a second try, as after a crash, finds the run of the first."""
    chat_id, late = f"schedule-{schedule.id}-{schedule.next_at:.0f}", time.time() - schedule.next_at
    detail = f"The gateway got to it {late / 60:,.0f} minutes late." if late > PUNCTUAL_SECONDS else None
    if begun := await runtime.runs(schedule.owner, chat_id, "~", 1):
        return {"status": "started", "run_id": begun[0].id, "chat_id": chat_id}
    if detail and schedule.missed == "skip":
        return {"status": "missed", "detail": detail}
    last = await runtime.db.first(schedules.LAST_RUN, schedule=schedule.id, before=math.inf, limit=1)
    if last and last.status in LIVE:
        return {"status": "skipped", "detail": f"The run before, {last.run_id}, was still {last.status}."}
    request = RunRequest(
        by=Identity(schedule.owner, "user", f"schedule:{schedule.id}"),
        agent=schedule.agent,
        chat_id=chat_id,
        messages=[Message.user(schedule.query)],
        idempotency_key=chat_id,
    )
    try:
        ticket = await runtime.submit(request)
    except (Unavailable, StorageError, Overloaded):
        raise
    except NarthexError as error:
        return {"status": "refused", "detail": runtime.library.redact(str(error))}
    return {"status": "started", "run_id": ticket.run_id, "chat_id": chat_id, "detail": detail}
