"""/stream and /runs/{id}/events: a run's own events, as SSE."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Header
from pydantic import BaseModel, Field
from sse_starlette import EventSourceResponse

from app.api.common import Caller, ClientId, IdempotencyKey, Identified, event_stream, example
from app.api.files import attachment
from app.catalog.specs import FRONT_AGENT
from app.core.encoding import dumps
from app.core.errors import Invalid
from app.core.events import Position
from app.core.messages import Message
from app.runtime.admission import OnBusy, RunRequest, Ticket

router = APIRouter(tags=["runs"])

EVENTS = example(
    'id: 1-2\ndata: {"run_id":"665f","chat_id":"trip","type":"text_delta","step":"assistant","text":"Hi"}\n\n',
    "text/event-stream",
)


class File(BaseModel, extra="forbid"):
    name: str = Field(max_length=256)
    media_type: str
    data: str = Field(description="In base64.")


class Query(BaseModel):
    query: str
    chat_id: ClientId | None = Field(None, description="An unknown id starts that chat.")
    agent: str | None = Field(None, max_length=256)
    files: list[File] | None = None
    on_busy: OnBusy | None = Field(None, description="What to do if the chat has a live run.")

    model_config = {
        "extra": "forbid",
        "json_schema_extra": {"examples": [{"query": "What is 2 + 3?", "chat_id": "trip"}]},
    }


def message_of(query: str, sent: list[File] | None) -> Message:
    files = [attachment(f"files.{n}", file.data, file.media_type, file.name) for n, file in enumerate(sent or [])]
    if not (query.strip() or files):
        raise Invalid("query: say something, or attach a file.")
    return Message.user([*filter(None, [query]), *files] if files else query)


@router.post("/stream", response_class=EventSourceResponse, responses=EVENTS)
async def stream(caller: Caller, body: Query, idempotency_key: IdempotencyKey = None) -> EventSourceResponse:
    """Send a message and watch its run. The stream stays open across approvals, and hanging up doesn't stop the run."""
    request = RunRequest(
        by=caller.identity,
        chat_id=body.chat_id,
        agent=body.agent or FRONT_AGENT,
        messages=[message_of(body.query, body.files)],
        on_busy=body.on_busy,
        idempotency_key=idempotency_key,
    )
    return event_stream(caller.runtime, _frames(caller, await caller.runtime.submit(request)))


@router.get("/runs/{run_id}/events", response_class=EventSourceResponse, responses=EVENTS)
async def reattach(caller: Caller, run_id: str, last_event_id: Annotated[str, Header()] = "") -> EventSourceResponse:
    """Watch a run from its start, or from after `Last-Event-ID`, until it ends."""
    run = await caller.runtime.run(caller.owner, run_id)
    after = Position.parse(last_event_id) if last_event_id else Position()
    return event_stream(caller.runtime, _frames(caller, Ticket(run.id, run.chat_id, after)))


async def _frames(caller: Identified, ticket: Ticket) -> AsyncIterator[bytes]:
    opening = dumps({"run_id": ticket.run_id, "chat_id": ticket.chat_id})[:-1]
    async with aclosing(caller.runtime.watch(caller.owner, ticket)) as batches:
        async for batch in batches:
            yield "".join(
                f"id: {logged.position}\ndata: {opening},{logged.encoded[1:]}\n\n" for logged in batch
            ).encode()
