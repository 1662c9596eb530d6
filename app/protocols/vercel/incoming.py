"""Reads what `useChat` posts. It resends its whole history, and only the last message is news."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_ai.messages import UserContent
from pydantic_ai.ui.vercel_ai import request_types as ui

from app.api.common import Identified, client_id
from app.api.files import inline_attachment
from app.core.encoding import Json
from app.core.errors import Invalid, NotFound, describe
from app.core.messages import Message
from app.core.questions import Decision
from app.runtime.approvals import Answer
from app.runtime.requests import Request
from app.tools.tool import OWN_PREFIX

REQUEST: TypeAdapter[ui.RequestData] = TypeAdapter(ui.RequestData)
QUESTION = f"{OWN_PREFIX}_question"
"""The SDK has no form for a question, so it comes as a call to this tool, under the request's id."""
WAITING = "Waiting for a decision."
"""Stands in for the output of a call that is held up. `useChat` would send no decision while one is preliminary."""


class Outline(BaseModel, extra="allow"):
    messages: list[Json]


def parse(body: bytes) -> tuple[ui.RequestData, Iterator[Message]]:
    """The request without the parts of its earlier messages, which are slow to validate, and those messages' text."""
    try:
        outline = Outline.model_validate_json(body)
        news = len(list(takewhile(lambda message: message.get("role") == "user", reversed(outline.messages)))) or 1
        earlier = outline.messages[:-news]
        outline.messages[:-news] = [message | {"parts": []} for message in earlier]
        # The SDK adds fields faster than the adapter learns them.
        return REQUEST.validate_python({"trigger": "submit-message", **dict(outline)}, extra="ignore"), _texts(earlier)
    except ValidationError as error:
        raise Invalid(describe(error.errors())) from None


def _texts(messages: list[Json]) -> Iterator[Message]:
    for position, sent in enumerate(messages):
        parts = sent["parts"] if isinstance(sent.get("parts"), list) else []
        text = "\n".join(
            str(part.get("text", "")) for part in parts if isinstance(part, dict) and part.get("type") == "text"
        )
        if text.strip() and sent["role"] != "system":
            make = Message.user if sent["role"] == "user" else Message.assistant
            yield make(text, client_id(f"messages.{position}.id", sent["id"]))


def said(data: ui.RequestData) -> list[Message]:
    """The user messages that the history ends in."""
    messages = []
    for position, sent in takewhile(lambda item: item[1].role == "user", reversed(list(enumerate(data.messages)))):
        message = Message.user(list(_content(sent, position)), client_id(f"messages.{position}.id", sent.id))
        if message.text.strip() or message.files:
            messages.append(message)
    if not messages:
        raise Invalid("messages: they must end in a user message that says something or has a file.")
    return list({message.id: message for message in reversed(messages)}.values())


def _content(sent: ui.UIMessage, position: int) -> Iterator[UserContent]:
    for n, part in enumerate(sent.parts):
        if isinstance(part, ui.TextUIPart) and part.text:
            yield part.text
        elif isinstance(part, ui.FileUIPart):
            yield inline_attachment(f"messages.{position}.parts.{n}.url", part.url, part.media_type, part.filename)


def tool_parts(message: ui.UIMessage) -> list[Any]:
    return [part for part in message.parts if isinstance(part, ui.ToolUIPart | ui.DynamicToolUIPart)]


def has_result(part: Any) -> bool:
    return part.state.startswith("output-") and getattr(part, "output", None) != WAITING


async def requests_in(caller: Identified, data: ui.RequestData) -> list[tuple[Request, Any]]:
    """Each request of ours, in this chat, that the last message shows, and the part that shows it."""
    found = []
    for part in tool_parts(data.messages[-1]):
        if id := part.tool_call_id if part.type == f"tool-{QUESTION}" else part.approval and part.approval.id:
            with suppress(NotFound):
                request = await caller.runtime.approvals.find(caller.owner, id)
                if request.chat_id == data.id and request.question.kind != "frontend":
                    found.append((request, part))
    return found


def answer_to(request: Request, part: Any) -> Answer | None:
    if request.question.kind == "tool":
        if not isinstance(given := part.approval, ui.ToolApprovalResponded):
            return None
        return Answer(request, Decision("approve" if given.approved else "deny", feedback=given.reason))
    if part.state == "output-available":
        return Answer(request, Decision("approve", content=part.output))
    return Answer(request, Decision("deny", feedback=part.error_text)) if part.state == "output-error" else None
