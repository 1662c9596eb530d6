"""/api/audit"""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import StreamingResponse

from app.api.common import JSON_LINES, Operator, example
from app.team.audit import Finding, Link

router = APIRouter(prefix="/api/audit", tags=["operations"])

HASH = "9f86d081884c7d659a2feaa0c55ad015"
LINE = f'{{"number":1,"at":1798900000.0,"kind":"run_started","actor":"admin","hash":"{HASH}"}}\n'


@router.get("", response_class=StreamingResponse, responses=example(LINE, JSON_LINES))
async def export_audit(caller: Operator, after: Annotated[int, Query(ge=0, le=10**15)] = 0) -> StreamingResponse:
    """The rows after a number, as JSON Lines."""
    return StreamingResponse(caller.runtime.team.audit.lines(after), media_type=JSON_LINES)


@router.get("/verify", responses=example({"rows": 1, "head": f"1:{HASH}", "problem": None}))
async def verify_audit(
    caller: Operator, head: Annotated[str | None, Query(pattern=r"^[0-9]{1,15}:[0-9a-f]*$")] = None
) -> Finding:
    """Follow the chain from its start. Give an earlier `head` to find out whether its end was cut off too."""
    number, _, hash = (head or "").partition(":")
    return await caller.runtime.team.audit.verify(Link(int(number), hash) if head else None)
