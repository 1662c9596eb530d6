"""Makes a database fit to go on from where a backup or a copy left it."""

import time
from typing import Any

from sqlalchemy import Row, select, update

from app.core.calls import DOUBT
from app.core.events import LIVE
from app.db import schedules
from app.db.database import Database
from app.db.tables import requests, runs
from app.db.tables import schedules as timetables
from app.db.writer import Write
from app.team.audit import Audit
from app.team.timetable import next_time

ASKED = select(requests).join(runs).where(runs.c.status.in_(LIVE), requests.c.kind == "tool")


def _moved(request: Row[Any], **changes: str) -> Write:
    """A tool's fingerprint has the folder that the gateway was in, so it would refuse the call anywhere else."""
    question = request.question | {"fingerprint": None} | changes
    return Write(update(requests).where(requests.c.id == request.id), {"question": question})


async def mark_copied(db: Database) -> None:
    if writes := [_moved(row) for row in await db.read(ASKED)]:
        await db.write(*writes)


async def mark_restored(db: Database, audit: Audit) -> int:
    """The gateway that it came from may have gone on after the backup. Gives the number of unfinished runs."""
    unfinished = [row.id for row in await db.read(select(runs.c.id).where(runs.c.status.in_(LIVE)))]
    writes = [Write(update(runs).where(runs.c.id == id), {"restored": True}) for id in unfinished]
    for row in await db.read(ASKED):
        if row.open:
            writes.append(_moved(row, message=row.question["message"].removesuffix(DOUBT) + DOUBT))
        elif row.decision["verdict"] == "approve":  # under another name it is found no more, and is asked again
            writes.append(Write(update(requests).where(requests.c.id == row.id), {"path": f"{row.path}.{row.id}"}))
    for row in await db.read(select(timetables).where(timetables.c.next_at < time.time())):
        following = next_time(row.cron, row.timezone, time.time())
        writes.append(Write(schedules.CHANGE, {"schedule": row.id, "next_at": following}))
    await db.write(*writes, audit.entry("backup_restored", "", unfinished_runs=len(unfinished)))
    return len(unfinished)
