"""Deletes what has been kept for as long as `retention` says."""

import time
from typing import TYPE_CHECKING

from app.db import owners, schedules, spending
from app.db.writer import Write
from app.knowledge.documents.document import Document
from app.knowledge.memory.memory import DAY
from app.team.ledger import day_of

if TYPE_CHECKING:
    from app.runtime.runtime import Runtime

EVERY_SECONDS = 3600


async def sweep(runtime: "Runtime") -> float | None:
    db, library, now = runtime.db, runtime.library, time.time()
    kept, removed = library.catalog.config.retention, dict.fromkeys(["chats", "documents", "memories"], 0)
    while kept.chat_days and (rows := await db.read(owners.OLD_CHATS, before=(before := now - kept.chat_days * DAY))):
        for row in rows:
            await runtime.discard(row.owner, row.id, idle_since=before)
        removed["chats"] += len(rows)
    while kept.document_days and (rows := await db.read(owners.OLD_DOCUMENTS, before=now - kept.document_days * DAY)):
        for row in rows:
            await library.documents.delete(Document.model_validate(row))
        removed["documents"] += len(rows)
    memories = library.knowledge.memories
    while kept.memory_days and (rows := await db.read(owners.OLD_MEMORIES, before=now - kept.memory_days * DAY)):
        await memories.forget(*await memories.among([row.id for row in rows]))
        removed["memories"] += len(rows)
    if kept.usage_days:
        before = now - kept.usage_days * DAY
        await db.write(Write(spending.PRUNE, {"before": day_of(before)}), Write(schedules.PRUNE, {"before": before}))
    if removed["chats"] or removed["memories"]:
        await library.knowledge.graph.purge()
    if any(removed.values()):
        await runtime.team.audit.record("retention_applied", "", **removed)
        await db.scrub()
    return now + EVERY_SECONDS if kept.model_fields_set else None
