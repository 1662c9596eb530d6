"""/api/backup and /api/owners"""

import asyncio
from collections.abc import Iterator
from typing import IO

from fastapi import APIRouter
from starlette.responses import StreamingResponse

from app.api.common import JSON_LINES, Admin, ClientId, Identified, Operator, Person, example
from app.core.errors import NotFound
from app.runtime import owners
from app.team.backup import pack

router = APIRouter(prefix="/api", tags=["operations"])

GZIP = "application/gzip"
ROW = example('{"table":"chats","id":"trip","title":"Lisbon"}\n', JSON_LINES)


@router.get("/backup", response_class=StreamingResponse, responses=example("...", GZIP))
async def back_up(caller: Operator) -> StreamingResponse:
    """All that `narthex restore` needs, as it stood at one moment."""
    file = await asyncio.to_thread(pack, caller.runtime.settings)
    await caller.runtime.team.audit.record("backup_made", caller.owner)
    return StreamingResponse(_pieces(file), headers={"content-length": str(file.tell())}, media_type=GZIP)


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while piece := file.read(2**20):
            yield piece


def _check(caller: Identified, owner: str) -> None:
    if owner != caller.owner and not caller.identity.administers(owner):
        raise NotFound(f"No owner '{owner}' is yours to manage.")


@router.get("/owners/{owner:path}", response_class=StreamingResponse, responses=ROW)
async def export_owner(caller: Person, owner: ClientId) -> StreamingResponse:
    """All that is held of the caller, or of someone whom they administer, as JSON Lines."""
    _check(caller, owner)
    return StreamingResponse(owners.export(caller.runtime, caller.identity, owner), media_type=JSON_LINES)


@router.delete("/owners/{owner:path}", responses=example({"erased": "support"}))
async def erase_owner(caller: Admin, owner: ClientId) -> dict[str, str]:
    """Their keys, chats, documents, memories and all else. The audit record stays, and can still be verified."""
    _check(caller, owner)
    await asyncio.shield(owners.erase(caller.runtime, caller.identity, owner))
    return {"erased": owner}
