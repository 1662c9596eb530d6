"""/chats"""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field, StringConstraints

from app.api.common import Caller, Cursor, Limit, Page, Person, cursor_at, example, page, page_example, read_cursor
from app.core.encoding import Json, plain
from app.core.messages import Message, ToolStatus

router = APIRouter(tags=["chats"])


class Summary(BaseModel, from_attributes=True):
    id: str
    title: str
    created_at: float
    updated_at: float


class CallView(BaseModel):
    id: str
    tool: str
    arguments: Json


class FileView(BaseModel):
    name: str
    media_type: str
    size: int


class MessageView(BaseModel):
    id: str
    role: str
    content: str
    run_id: str
    files: list[FileView] | None = None
    thinking: str | None = None
    tool_calls: list[CallView] | None = None
    tool_call_id: str | None = None
    status: ToolStatus | None = None


class ChatView(Summary):
    messages: list[MessageView]


class Rename(BaseModel, extra="forbid"):
    title: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)] = Field(
        examples=["Lisbon"]
    )


SUMMARY = {"id": "trip", "title": "What is 2 + 3?", "created_at": 1798900000.0, "updated_at": 1798900002.0}
MESSAGE = {"id": "m1", "role": "user", "content": "What is 2 + 3?", "run_id": "665f1c0a3b2e1d4c9a7f03b58e6d2a41"}


def _view(message: Message) -> MessageView:
    calls = [
        CallView(id=id, tool=part.tool_name, arguments=plain(part.args_as_dict())) for id, part in message.calls.items()
    ]
    files = [FileView(name=file.identifier, media_type=file.media_type, size=len(file.data)) for file in message.files]
    result: Any = message.notes if message.role == "tool" else {}
    return MessageView(
        id=message.id,
        role=message.role,
        content=message.text,
        run_id=message.run_id,
        files=files or None,
        thinking=message.thinking or None,
        tool_calls=calls or None,
        tool_call_id=result.get("call_id"),
        status=result.get("status"),
    )


@router.get("/chats", responses=page_example(SUMMARY))
async def list_chats(
    caller: Caller, q: Annotated[str, Query(max_length=1000)] = "", cursor: Cursor = None, limit: Limit = 50
) -> Page[Summary]:
    """Most recently active first. With `q`, those that have each of its words in their title or their messages."""
    rows = await caller.runtime.chats(caller.owner, read_cursor(cursor), limit + 1, q)
    return page(rows, limit, Summary.model_validate, lambda row: cursor_at(row.updated_at, row.key))


@router.get(
    "/chats/{chat_id:path}", response_model_exclude_none=True, responses=example(SUMMARY | {"messages": [MESSAGE]})
)
async def get_chat(caller: Caller, chat_id: str) -> ChatView:
    """The current branch, then any messages that are waiting for their turn."""
    async with caller.runtime.chat(caller.owner, chat_id) as chat:
        return ChatView(**dict(Summary.model_validate(chat)), messages=[_view(message) for message in chat.shown])


@router.patch("/chats/{chat_id:path}", responses=example(SUMMARY | {"title": "Lisbon"}))
async def rename_chat(caller: Person, chat_id: str, body: Rename) -> Summary:
    await caller.runtime.rename(caller.owner, chat_id, body.title)
    return Summary.model_validate(await caller.runtime.summary(caller.owner, chat_id))


@router.delete("/chats/{chat_id:path}", responses=example({"deleted": "trip"}))
async def delete_chat(caller: Person, chat_id: str) -> dict[str, str]:
    """Cancel the chat's runs, and remove it with all that belongs to it."""
    await caller.runtime.discard(caller.owner, (await caller.runtime.summary(caller.owner, chat_id)).id)
    return {"deleted": chat_id}
