"""Keeps one owner's memory in order. Each step can safely be done twice."""

import time
from functools import partial
from typing import Any

from pydantic import Field, PositiveFloat

from app.core.encoding import Json
from app.core.errors import ModelError, StepFailed
from app.core.run import Run, Step
from app.db import chats, learning, memories
from app.db.writer import Write
from app.flow.flow import Count, Part, operator
from app.knowledge.knowledge import Knowledge
from app.knowledge.memory.history import pasts, said_in
from app.knowledge.memory.memory import DAY, Entity, Memory, Note, Viewer, folded, strength
from app.orchestration.jobs import Form, Job, Score

HUB = 5  # entities
MOST_NAMES = 300


class Summary(Form):
    summary: str | None = Field(max_length=1000, description="Null if nothing in it is worth remembering.")


class Synonyms(Form):
    groups: list[list[str]] = Field(description="Each has the best name first.")


SUMMARISE, MERGE = Job("upkeep.summarise", Summary), Job("upkeep.merge", Synonyms)


@operator
async def upkeep(
    run: Run,
    _input: Any,
    agent: Part,
    chat_days: PositiveFloat = 30,
    log_days: PositiveFloat = 90,
    faded: Score = 0.05,
    most: Count = 50,
) -> str:
    if run.frontend.person != "":
        raise StepFailed("Upkeep is for the owner to run, and so not over /v1.")
    old = await run.call("old-chats", partial(_old_chats, most), chat_days)
    kept = [await run.call(f"chat-{n}", partial(_summarise, agent), chat) for n, chat in enumerate(old, start=1)]
    merged = await run.call("merge-concepts", partial(_merge, agent), None)
    pruned, logs = await run.call("prune", _prune, faded), await run.call("prune-logs", _prune_logs, log_days)
    await run.call("embed", _embed, None)
    failed = f" ({kept.count(None)} failed)" * (None in kept)
    return (
        f"Chats summarised: {kept.count(True)}{failed}. Concepts merged: {merged}. "
        f"Memories pruned: {pruned}. Logs pruned: {logs}."
    )


def _knowledge(run: Run) -> Knowledge:
    knowledge: Knowledge = run.directory.knowledge
    return knowledge


async def _all(run: Run) -> list[Memory]:
    found: list[Memory] = []
    while some := await _knowledge(run).memories.recent(run.owner, found[-1].id if found else "~", 1000):
        found += some
    return [memory for memory in found if memory.owner == run.owner]


async def _old_chats(most: int, run: Run, days: float) -> list[Json]:
    rows = await _knowledge(run).db.read(
        learning.OLD_CHATS, owner=run.owner, before=time.time() - days * DAY, limit=most
    )
    return [{"key": row.key, "id": row.id} for row in rows if row.id != run.chat_id]


async def _summarise(agent: Step, run: Run, chat: Json) -> bool | None:
    """Whether anything was kept. If it fails, None, and the next run tries again."""
    knowledge, summary = _knowledge(run), None
    if said := await said_in(knowledge.db, chat["key"]):
        try:
            with run.aside() as aside:
                summary = (await SUMMARISE(aside, agent, chat=said)).summary
        except (StepFailed, ModelError):
            return None
    # The chat may have been deleted in the meantime.
    if worth := bool(summary and summary.strip() and await said_in(knowledge.db, chat["key"])):
        note = Note(text=str(summary), subject=f"chat {chat['key']}", asked=False)
        await knowledge.memories.remember(Viewer(run.owner, "", chat["id"]), note, "summary")
    await knowledge.db.write(Write(chats.CHANGE, {"chat": chat["key"], "summarised_at": time.time()}))
    return worth


async def _own(run: Run) -> list[Memory]:
    return [memory for memory in await _all(run) if memory.holder == Viewer(run.owner).holder("owner")]


async def _merge(agent: Step, run: Run, _: Any) -> int:
    names = list(dict.fromkeys(entity.name for memory in await _own(run) for entity in memory.entities))
    with run.aside() as aside:
        groups = (await MERGE(aside, agent, names=sorted(names[:MOST_NAMES]))).groups if names[1:] else []
    best = {folded(name): group[0] for group in groups for name in group[1:] if name != group[0]}
    merged = set()
    for memory in await _own(run):
        if renamed := {entity for entity in memory.entities if folded(entity.name) in best}:
            entities = [
                Entity(name=best[folded(e.name)][:100], type=e.type, also=(*e.also, e.name)) if e in renamed else e
                for e in memory.entities
            ]
            # A moment later, so that the graph sees the change and the memory does not grow stronger.
            await _knowledge(run).memories.change(memory, entities=entities, updated_at=memory.updated_at + 1)
            merged |= {entity.name for entity in renamed}
    return len(merged)


async def _prune(run: Run, faded: float) -> int:
    kept = _knowledge(run).memories
    doomed = [
        memory
        for memory in await _all(run)
        if not (memory.pinned or memory.asked or len(memory.entities) >= HUB)
        and strength(memory.importance, memory.updated_at, kept.spec.half_life_days) < faded
        and (memory.line == memory.id or memory.superseded_by or not await kept.was_asked(memory))
    ]
    await kept.forget(*doomed)
    return len(doomed)


async def _prune_logs(run: Run, days: float) -> int:
    db, count = _knowledge(run).db, 0
    while rows := await db.read(learning.OLD_LOGS, whose=run.owner, before=time.time() - days * DAY):
        for past in await pasts(db, [row.id for row in rows]):
            await db.write(
                Write(learning.KEEP_OUTLINE, {"run": past.id, "outline": [past.plan, past.calls]}),
                Write(learning.PRUNE_EVENTS, {"run": past.id}),
                Write(learning.PRUNE_JOURNAL, {"run": past.id}),
            )
        count += len(rows)
    return count


async def _embed(run: Run, _: Any) -> None:
    holders = await _knowledge(run).db.read(memories.HOLDERS_OF, owner=run.owner)
    await _knowledge(run).recalling.embed([row.holder for row in holders])
