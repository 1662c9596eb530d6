"""What routes ask for: the caller, a page of a list, an event stream."""

from collections.abc import AsyncIterator, Callable, Sequence
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from fastapi import Depends, Header, Query, Request
from pydantic import BaseModel, Field
from sse_starlette import EventSourceResponse
from starlette.types import Message, Send

from app.core.encoding import Json
from app.runtime.runtime import Runtime

T = TypeVar("T")
Row = TypeVar("Row")

ID = Field(min_length=1, max_length=256, pattern=r"^[^\x00-\x1f\x7f]+$")
ClientId = Annotated[str, ID]
IdempotencyKey = Annotated[
    str | None, Header(min_length=1, max_length=256, description="A retry with the same key joins the first run.")
]
Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[str | None, Query(max_length=100, description="The `next` of the page before.")]


class Identified(NamedTuple):
    runtime: Runtime
    owner: str


async def _identify(request: Request) -> Identified:
    return Identified(request.app.state.runtime, request.user)


Caller = Annotated[Identified, Depends(_identify)]


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None


def page(rows: Sequence[Row], limit: int, view: Callable[[Row], T], cursor: Callable[[Row], str]) -> Page[T]:
    """Read one row more than `limit`, so that the last page is known to be the last."""
    return Page(items=[view(row) for row in rows[:limit]], next=cursor(rows[limit - 1]) if len(rows) > limit else None)


class _EventStream(EventSourceResponse):
    async def _send_with_timeout(self, send: Send, message: Message) -> None:
        """We set no timeout, and the stock cancel scope around each send costs nearly as much as the send."""
        await send(message)


def event_stream(runtime: Runtime, frames: AsyncIterator[bytes]) -> EventSourceResponse:
    settings = runtime.settings
    # The runtime ends its streams itself once it has drained.
    return _EventStream(
        frames, ping=settings.heartbeat_seconds, sep="\n", shutdown_grace_period=settings.drain_seconds + 5
    )


def example(value: Any, media_type: str = "application/json") -> dict[int | str, Json]:
    """A route's `responses`, for /docs."""
    return {200: {"content": {media_type: {"example": value}}}}


def page_example(item: Json) -> dict[int | str, Json]:
    return example({"items": [item], "next": None})
