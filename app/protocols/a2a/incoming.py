"""Reads a message: a new one, or a reply to a task that asked for input."""

import re
from collections.abc import Sequence
from typing import Any

from a2a import types as a2a
from pydantic import ValidationError
from pydantic_ai import BinaryContent
from pydantic_ai.messages import FileUrl, UserContent

from app.agents.a2a.parts import from_part
from app.api.approvals import Verdict
from app.api.common import client_id
from app.api.files import checked_file, inline_attachment
from app.core.encoding import Json, as_text
from app.core.errors import Invalid, describe
from app.core.messages import Message
from app.core.questions import Decision
from app.runtime.approvals import Answer
from app.runtime.requests import Request

YES = re.compile(r"(approved?|yes|ok|allow)[.!]*", re.IGNORECASE)
NO = re.compile(r"(?:(?:deny|denied|reject)\b|no(?=$|[,.:;!]))[\s,.:;!]*(.*)", re.IGNORECASE | re.DOTALL)


def message_from(sent: a2a.Message) -> Message:
    items = [_content(f"message.parts.{n}", from_part(part)) for n, part in enumerate(sent.parts)]
    message = Message.user([item for item in items if item], client_id("message.messageId", sent.message_id))
    if not (message.text.strip() or message.files):
        raise Invalid("message.parts: say something, or attach a file.")
    return message


def _content(field: str, item: Any) -> UserContent:
    if isinstance(item, FileUrl):
        return inline_attachment(field, item.url, name=item.identifier)
    if isinstance(item, BinaryContent):
        return checked_file(field, item.data, item.media_type, item.identifier)
    return as_text(item)


class Reply:
    """A message to a task, and the requests that the task has made."""

    def __init__(self, sent: a2a.Message, requests: Sequence[Request]) -> None:
        self._requests = [request for request in requests if request.question.kind != "frontend"]
        parts = [from_part(part) for part in sent.parts]
        self._data = [part for part in parts if not isinstance(part, str | BinaryContent | FileUrl)]
        self._words = "\n".join(part for part in parts if isinstance(part, str)).strip()
        self._has_files = any(part.WhichOneof("content") in ("raw", "url") for part in sent.parts)
        self._receipt = {
            "id": sent.message_id,
            "text": "\n".join(filter(None, [self._words, *map(as_text, self._data)])),
        }

    def answers(self) -> list[Answer]:
        """Some may be for requests that are decided already. With none, the message is no answer."""
        if repeated := [
            Answer(r, r.decision) for r in self._requests if r.decision and r.decision.reply == self._receipt
        ]:
            return repeated
        if exact := [data for data in self._data if isinstance(data, dict) and "request_id" in data]:
            answers = [self._exact(data) for data in exact]
        else:
            answers = [self._loose(request) for request in self._meant()]
        if answers and self._has_files:
            raise Invalid("message.parts: an answer can't hold a file. Send the file in a new task.")
        return answers

    def _exact(self, data: Json) -> Answer:
        try:
            given = Verdict.model_validate(data)
        except ValidationError as error:
            raise Invalid(f"message.parts: {describe(error.errors())}") from None
        if not (request := next((request for request in self._requests if request.id == given.request_id), None)):
            raise Invalid(f"message.parts: this task has no request '{given.request_id}'.")
        decision = Decision(given.decision, given.arguments, given.feedback, given.content, self._receipt)
        return Answer(request, decision, given.remember)

    def _meant(self) -> list[Request]:
        if (named := [request for request in self._requests if request.id in self._words])[1:]:
            raise Invalid("Answer one request in each reply, or send a data part for each.")
        still_open = [request for request in self._requests if not request.decision]
        if named or not still_open:
            # A bare verdict may be late for a request that was decided elsewhere. Anything more is a new message.
            refusal = NO.fullmatch(self._words)
            late = [r for r in self._requests[-1:] if r.decision and not r.decision.reply]
            return named or (late if YES.fullmatch(self._words) or (refusal and not refusal[1]) else [])
        # If another was decided elsewhere, the client may be answering that one, and never have seen this.
        if still_open[1:] or any(request.decision and not request.decision.reply for request in self._requests):
            raise Invalid(f"Say which request you mean, by adding its id: {', '.join(r.id for r in still_open)}.")
        return still_open

    def _loose(self, request: Request) -> Answer:
        words = re.sub("|".join(known.id for known in self._requests), "", self._words).strip()
        schema = request.question.schema or {}
        declined = words.lower() == "deny"
        if request.question.kind == "input" and (self._data or schema.get("properties")) and not declined:
            content = self._data[0] if self._data else _only_field(schema, words)
            return Answer(request, Decision("approve", content=content, reply=self._receipt))
        if YES.fullmatch(words) and not self._data:
            return Answer(request, Decision("approve", reply=self._receipt))
        if refusal := NO.fullmatch(words):
            return Answer(request, Decision("deny", feedback=refusal[1] or None, reply=self._receipt))
        raise Invalid("Reply 'approve', or 'deny' and any reason, or with a data part {request_id, decision}.")


def _only_field(schema: Json, words: str) -> Json:
    fields = schema.get("required") or list(schema["properties"])
    form = schema["properties"].get(fields[0])
    if fields[1:] or not isinstance(form, dict) or form.get("type", "string") != "string":
        raise Invalid("This question is a form. Reply with a data part that fits its schema.")
    return {fields[0]: words}
