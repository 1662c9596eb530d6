"""/api/changes"""

from collections.abc import AsyncIterator

from fastapi import APIRouter
from sse_starlette import EventSourceResponse

from app.api.common import Caller, event_stream, example
from app.core.encoding import dumps

router = APIRouter(prefix="/api", tags=["chats"])

NOTICE = example('data: {"changed":["approvals","chats"]}\n\n', "text/event-stream")


@router.get("/changes", response_class=EventSourceResponse, responses=NOTICE)
async def follow_changes(caller: Caller) -> EventSourceResponse:
    """Names the lists to fetch again: all at first, and then each one that may have changed."""

    async def frames() -> AsyncIterator[bytes]:
        async for topics in caller.runtime.changes.follow(caller.identity):
            yield f"data: {dumps({'changed': topics})}\n\n".encode()

    return event_stream(caller.runtime, frames())
