"""What routes ask for: the caller, a page of a list, an event stream."""

import re
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Header, Query, Request
from pydantic import BaseModel, Field
from sse_starlette import EventSourceResponse
from starlette.requests import HTTPConnection
from starlette.types import Message, Send

from app.catalog.catalog import Catalog
from app.core.encoding import Json, well_formed
from app.core.errors import Forbidden, Invalid
from app.core.identity import Identity
from app.core.run import Frontend
from app.runtime.approvals import Answer
from app.runtime.runtime import Runtime

T = TypeVar("T")
Row = TypeVar("Row")

JSON_LINES = "application/jsonl"
ID = Field(min_length=1, max_length=256, pattern=r"^[^\x00-\x1f\x7f]+$")
ClientId = Annotated[str, ID]
IdempotencyKey = Annotated[
    str | None, Header(min_length=1, max_length=256, description="A retry with the same key joins the first run.")
]
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10**9, description="The `next` of the page before.")]
Cursor = Annotated[str | None, Query(max_length=100, description="The `next` of the page before.")]


@dataclass(frozen=True)
class Identified:
    runtime: Runtime
    identity: Identity

    @property
    def owner(self) -> str:
        return self.identity.owner

    @property
    def catalog(self) -> Catalog:
        return self.runtime.library.catalog_of(self.owner)

    async def decide(self, answers: Sequence[Answer], frontend: Frontend | None = None) -> bool:
        return await self.runtime.approvals.decide_all(self.identity, answers, frontend)


def _who(may: Callable[[Identity], bool], needed: str) -> Any:
    async def identify(request: Request) -> Identified:
        if not may(request.user):
            raise Forbidden(f"This needs {needed}, and the caller is {request.user.role} in {request.user.tenant}.")
        return Identified(request.app.state.runtime, request.user)

    return Depends(identify)


Caller = Annotated[Identified, _who(bool, "a key")]
Person = Annotated[Identified, _who(lambda identity: identity.role != "agent", "a person's key")]
Admin = Annotated[Identified, _who(lambda identity: identity.role == "admin", "an admin")]
Monitor = Annotated[Identified, _who(lambda identity: identity.operates or identity.role == "monitor", "a monitor")]
Operator = Annotated[Identified, _who(lambda identity: identity.operates, "an admin of the default tenant")]


def client_id(field: str, id: str) -> str:
    """Check an id that came in a form which we don't define."""
    if not 0 < len(id) <= 256 or not id.isprintable():
        raise Invalid(f"{field}: use 1 to 256 printable characters.")
    return id


def base_url(connection: HTTPConnection) -> str:
    """Where clients find the gateway."""
    mounted = connection.base_url.replace(path=connection.scope.get("root_path", ""))
    url = connection.app.state.runtime.settings.public_url or mounted
    return re.sub("^ws", "http", str(url)).rstrip("/")


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None


def page(rows: Sequence[Row], limit: int, view: Callable[[Row], T], cursor: Callable[[Row], str]) -> Page[T]:
    """Read one row more than `limit`, so that the last page is known to be the last."""
    return Page(items=[view(row) for row in rows[:limit]], next=cursor(rows[limit - 1]) if len(rows) > limit else None)


def next_offset(offset: int, limit: int, total: int) -> str | None:
    return str(offset + limit) if offset + limit < total else None


def cursor_at(time: float, key: str) -> str:
    """For a list that is sorted by time, latest first."""
    return f"{time!r}_{key}"


def read_cursor(cursor: str | None) -> tuple[float, str]:
    time, _, key = well_formed(cursor or "inf").partition("_")
    try:
        return float(time), key
    except ValueError:
        raise Invalid("cursor: give the one that came with the page before.") from None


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


MERMAID = example('flowchart TD\n  n0["draft"]\n  n1["review"]\n  n0 --> n1\n', "text/plain")
