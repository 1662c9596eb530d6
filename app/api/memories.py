"""/api/memories"""

import time
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel

from app.api.common import Caller, ClientId, Cursor, Identified, Limit, Page, Person, example, page, page_example
from app.core.errors import Invalid
from app.knowledge.memory.memory import Importance, Memory, Note, Text, Viewer

router = APIRouter(prefix="/api/memories", tags=["memory"])

MEMORY = {"id": "665f1c0a3b2e1d4c9a7f03b58e6d2a41", "text": "I live in Porto.", "scope": "owner", "kind": "fact"}


class Told(Note, json_schema_extra={"examples": [{"text": "I live in Porto.", "subject": "home"}]}):
    chat_id: ClientId | None = None
    person: str = ""


class Correction(BaseModel, extra="forbid", json_schema_extra={"examples": [{"text": "I live in Braga."}]}):
    text: Text | None = None
    importance: Importance | None = None
    pinned: bool | None = None


async def _find(caller: Identified, id: str) -> Memory:
    team = Viewer(caller.owner).holder("team")
    return await caller.runtime.library.knowledge.memories.get(
        id, lambda one: caller.owner == one.owner or one.holder == team
    )


async def _own(caller: Identified, id: str) -> Memory:
    return _viewer(caller).check(await _find(caller, id))


async def _screened(caller: Identified, text: str) -> str:
    """A redaction can make it longer, or leave nothing."""
    if not (screened := (await caller.runtime.screened_text(text)).strip()[:1000]):
        raise Invalid("text: nothing of it can be kept.")
    return screened


def _viewer(caller: Identified, person: str = "", chat_id: str | None = None) -> Viewer:
    return Viewer(caller.owner, person, chat_id, is_admin=caller.identity.role == "admin")


@router.post("", responses=example(MEMORY))
async def remember(caller: Person, body: Told) -> Memory:
    """It supersedes the memory that it `replaces`, or the one with the same `subject`."""
    body.text = await _screened(caller, body.text)
    viewer = _viewer(caller, body.person, body.chat_id)
    return (await caller.runtime.library.knowledge.memories.remember(viewer, body))[0]


@router.get("", responses=page_example(MEMORY))
async def list_memories(
    caller: Caller,
    q: Annotated[str, Query(max_length=10_000)] = "",
    view: Literal["semantic", "temporal"] | None = None,
    person: str = "",
    chat_id: ClientId | None = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[Memory]:
    """All that is kept, newest first. Or what this person would recall in this chat: nearest to `q`, or strongest."""
    knowledge, viewer = caller.runtime.library.knowledge, Viewer(caller.owner, person, chat_id)
    if not (q or view):
        found = await knowledge.memories.recent(caller.owner, cursor or "~", limit + 1)
        return page(found, limit, lambda memory: memory, lambda memory: memory.id)
    if (view == "temporal") == bool(q):
        raise Invalid("q: give it for the semantic view, and not for the temporal one.")
    recalling, holders = knowledge.recalling, [*viewer.holders, viewer.holder("lessons")]
    items = await (recalling.semantic(holders, q, limit) if q else recalling.temporal(viewer.holders, limit))
    return Page(items=await knowledge.memories.among([item.id for item in items]), next=None)


@router.get("/{id}", responses=example(MEMORY))
async def get_memory(caller: Caller, id: str) -> Memory:
    return await _find(caller, id)


@router.patch("/{id}", responses=example(MEMORY))
async def correct_memory(caller: Person, id: str, body: Correction) -> Memory:
    body.text = body.text and await _screened(caller, body.text)
    values = body.model_dump(exclude_none=True) | {"updated_at": time.time()}
    return await caller.runtime.library.knowledge.memories.change(await _own(caller, id), **values)


@router.delete("/{id}", responses=example({"deleted": MEMORY["id"]}))
async def forget(caller: Person, id: str) -> dict[str, str]:
    """With those that it superseded."""
    await caller.runtime.library.knowledge.memories.forget(await _own(caller, id))
    return {"deleted": id}
