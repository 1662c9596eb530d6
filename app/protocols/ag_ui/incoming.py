"""Reads a client's input. It resends its whole history, and only the end of that is news."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from ag_ui import core as ag
from pydantic import BaseModel, ConfigDict, Field, StrictBool, ValidationError
from pydantic_ai.messages import UserContent

from app.api.common import ClientId, client_id
from app.api.files import attachment, inline_attachment
from app.core.encoding import Json, plain, well_formed
from app.core.errors import Invalid, describe
from app.core.messages import Message, Prompt, result_id
from app.core.questions import Decision, Remember
from app.core.run import Frontend
from app.runtime.approvals import Answer
from app.runtime.requests import Request

SPOKEN = ("user", "assistant", "tool")


class Input(ag.RunAgentInput):
    thread_id: ClientId

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"threadId": "trip", "runId": "r1", "messages": [{"id": "m1", "role": "user", "content": "Hi"}]}
            ]
        }
    )

    def _tail(self, *roles: str) -> list[tuple[int, Any]]:
        """What subagents have said is not part of the chat."""
        latest = reversed(list(enumerate(self.messages)))
        spoken = ((n, sent) for n, sent in latest if sent.role in SPOKEN and not sent.subagent_run_id)
        return list(takewhile(lambda item: item[1].role in roles, spoken))[::-1]

    def said(self) -> list[Message]:
        """The user messages that the history ends in."""
        messages = {}
        for position, sent in self._tail("user"):
            client_id(f"messages.{position}.id", sent.id)
            message = messages[sent.id] = Message.user(_prompt(sent.content, f"messages.{position}.content"), sent.id)
            if not (message.text.strip() or message.files):
                del messages[sent.id]
        if not messages and (tail := self._tail("user")):
            raise Invalid(f"messages.{tail[-1][0]}.content: say something, or attach a file.")
        return list(messages.values())

    def results(self) -> dict[str, ag.ToolMessage]:
        """The tool results since the assistant last spoke, other than those that we sent."""
        tail = (message for _, message in self._tail("user", "tool") if message.role == "tool")
        return {message.tool_call_id: message for message in tail if message.id != result_id(message.tool_call_id)}

    def held(self) -> set[str]:
        """The ids, as we know them, of the messages that the client has."""
        return {result_id(m.tool_call_id) if isinstance(m, ag.ToolMessage) else m.id for m in self.messages}

    def frontend(self) -> Frontend:
        tools = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in self.tools or ()]
        context = [{"description": item.description, "value": item.value} for item in self.context or ()]
        return Frontend(*plain([tools, context, self.state]))

    def forwarded(self, name: str) -> str | None:
        value = self.forwarded_props.get(name) if isinstance(self.forwarded_props, dict) else None
        return value if isinstance(value, str) else None


def _prompt(content: str | list[Any], field: str) -> Prompt:
    return well_formed(content) if isinstance(content, str) else list(_parts(content, field))


def _parts(parts: list[Any], field: str) -> Iterator[UserContent]:
    for position, part in enumerate(parts):
        if part.type == "text":
            yield well_formed(part.text)
        else:
            read = attachment if part.source.type == "data" else inline_attachment
            name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
            yield read(
                f"{field}.{position}.source",
                part.source.value,
                part.source.mime_type or "",
                name and well_formed(str(name)),
            )


class Approval(BaseModel):
    approved: StrictBool
    edited_args: Json | None = Field(None, alias="editedArgs", description="Replaces all of the arguments.")
    reason: str | None = Field(None, description="Told to the model with a denial.")
    remember: Remember | None = None


def resumed(request: Request, entry: ag.ResumeEntry) -> Answer:
    if entry.status == "cancelled" or request.decision:
        return Answer(request, Decision("deny"))
    if request.question.kind == "input":
        return Answer(request, Decision("approve", content=entry.payload))
    try:
        given = Approval.model_validate(entry.payload)
    except ValidationError as error:
        raise Invalid(f"resume.payload: {describe(error.errors())}") from None
    return Answer(
        request, Decision("approve" if given.approved else "deny", given.edited_args, given.reason), given.remember
    )


def returned(request: Request, message: ag.ToolMessage) -> Answer:
    if message.error:
        return Answer(request, Decision("deny", feedback=message.error))
    parts = [message.content] if isinstance(message.content, str) else _parts(message.content, "messages.content")
    return Answer(request, Decision("approve", content=Message.user(list(parts)).to_journal()))
