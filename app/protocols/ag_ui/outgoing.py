"""Turns a run's events into AG-UI's, closing whatever it has opened before the stream ends."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import assert_never

from pydantic_ai import BinaryContent, ModelResponse
from pydantic_ai.messages import UserContent

from app.core import events
from app.core.encoding import Json, dumps
from app.core.events import Delta, Logged, Problem
from app.core.messages import Message
from app.protocols.ag_ui.incoming import Approval, Input
from app.runtime.requests import Request

APPROVAL_SCHEMA = Approval.model_json_schema()


class Translator:
    def __init__(self, input: Input) -> None:
        self._run = {"threadId": input.thread_id, "runId": input.run_id}
        self._parent = {"parentRunId": input.parent_run_id} if input.parent_run_id else {}
        self._held = input.held()
        self._exact = False  # a client's own copy of a message may be only its beginning
        self._text: str | None = None
        self._reasoning: str | None = None
        self._calls: dict[str, bool] = {}  # whether each open call has any arguments yet
        self._steps: list[str] = []

    def start(self) -> Json:
        return {"type": "RUN_STARTED", **self._run, **self._parent, "protocolVersion": "1.0"}

    def needs_snapshot(self, event: events.Event) -> bool:
        """AG-UI can take back what a client holds only by replacing all of its messages."""
        if isinstance(event, events.MessageDropped | events.RunResumed):
            return bool(self._text or self._reasoning or self._calls)
        return isinstance(event, Delta) and not self._exact and event.message_id in self._held

    def snapshot(self, messages: Sequence[Message]) -> Iterator[Json]:
        yield from self._close_message()
        self._held, self._exact = {message.id for message in messages}, True
        yield {"type": "MESSAGES_SNAPSHOT", "messages": [shown for message in messages for shown in _messages(message)]}

    def translate(self, logged: Logged) -> Iterator[Json]:
        event = logged.event
        # What steps below the first say to their models is not part of the chat.
        if (id := getattr(event, "message_id", None)) and (id in self._held or "/" in logged.step):
            return
        match event:
            case events.TextDelta():
                if self._text != event.message_id:
                    yield from self._close_prose()
                    self._text = event.message_id
                    yield {"type": "TEXT_MESSAGE_START", "messageId": self._text, "role": "assistant"}
                yield {"type": "TEXT_MESSAGE_CONTENT", "messageId": self._text, "delta": event.text}
            case events.ThinkingDelta():
                if self._reasoning != _reasoning_id(event.message_id):
                    yield from self._close_prose()
                    self._reasoning = _reasoning_id(event.message_id)
                    yield {"type": "REASONING_START", "messageId": self._reasoning}
                    yield {"type": "REASONING_MESSAGE_START", "messageId": self._reasoning, "role": "reasoning"}
                yield {"type": "REASONING_MESSAGE_CONTENT", "messageId": self._reasoning, "delta": event.text}
            case events.ToolCallDelta():
                yield from self._arguments(event, event.text)
            case events.ToolCall():
                if not self._calls.get(event.tool_call_id):
                    yield from self._arguments(event, dumps(event.arguments))
                yield from self._close_prose()
                del self._calls[event.tool_call_id]
                yield {"type": "TOOL_CALL_END", "toolCallId": event.tool_call_id}
            case events.ToolResult():
                ids = {"messageId": event.message_id, "toolCallId": event.tool_call_id}
                yield {"type": "TOOL_CALL_RESULT", **ids, "role": "tool", "content": event.content}
            case events.StateChanged():
                yield {"type": "STATE_SNAPSHOT", "snapshot": event.state}
            case events.StepStarted():
                self._steps.append(logged.step)
                yield {"type": "STEP_STARTED", "stepName": logged.step}
            case events.StepFinished():
                if logged.step in self._steps:
                    self._steps.remove(logged.step)
                    yield {"type": "STEP_FINISHED", "stepName": logged.step}
            case events.RunFinished(error=Problem() as problem):
                yield from self.fail(problem)
            case events.RunFinished():
                result = {} if isinstance(event.output, str | None) else {"result": event.output}
                usage = [{"inputTokens": event.usage.input_tokens, "outputTokens": event.usage.output_tokens}]
                yield from self.finish(
                    {"type": "cancelled" if event.status == "cancelled" else "success"}, usage=usage, **result
                )
            case (
                events.RunStarted()
                | events.RunResumed()
                | events.RunWaiting()
                | events.MessageDropped()
                | events.ToolProgress()
                | events.ApprovalRequired()
                | events.ApprovalResolved()
            ):
                pass
            case _:
                assert_never(event)

    def _arguments(self, call: events.ToolCall | events.ToolCallDelta, text: str) -> Iterator[Json]:
        id = call.tool_call_id
        if id not in self._calls:
            yield from self._close_prose()
            self._calls[id] = False
            yield {
                "type": "TOOL_CALL_START",
                "toolCallId": id,
                "toolCallName": call.tool,
                "parentMessageId": call.message_id,
            }
        if text:
            self._calls[id] = True
            yield {"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": text}

    def pause(self, requests: Sequence[Request]) -> Iterator[Json]:
        if interrupts := [_interrupt(request) for request in requests if request.question.kind != "frontend"]:
            return self.finish({"type": "interrupt", "interrupts": interrupts})
        return self.finish(
            {"type": "success", "pendingToolCallIds": [request.question.tool_call_id for request in requests]}
        )

    def finish(self, outcome: Json, **fields: object) -> Iterator[Json]:
        yield from self._close_message()
        while self._steps:
            yield {"type": "STEP_FINISHED", "stepName": self._steps.pop()}
        yield {"type": "RUN_FINISHED", **self._run, "outcome": outcome, **fields}

    def fail(self, problem: Problem) -> Iterator[Json]:
        yield from self._close_message()
        yield {"type": "RUN_ERROR", "code": problem.code, "message": problem.detail}

    def _close_prose(self) -> Iterator[Json]:
        if self._text:
            yield {"type": "TEXT_MESSAGE_END", "messageId": self._text}
        if self._reasoning:
            yield {"type": "REASONING_MESSAGE_END", "messageId": self._reasoning}
            yield {"type": "REASONING_END", "messageId": self._reasoning}
        self._text = self._reasoning = None

    def _close_message(self) -> Iterator[Json]:
        yield from self._close_prose()
        while self._calls:
            yield {"type": "TOOL_CALL_END", "toolCallId": self._calls.popitem()[0]}


def _reasoning_id(message_id: str) -> str:
    return f"{message_id}-reasoning"


def _interrupt(request: Request) -> Json:
    asked = request.question
    interrupt = {
        "id": request.id,
        "reason": "tool_call" if asked.kind == "tool" else "input_required",
        "message": asked.message,
        "toolCallId": asked.tool_call_id,
        "responseSchema": APPROVAL_SCHEMA if asked.kind == "tool" else asked.schema,
        "expiresAt": request.expires_at and datetime.fromtimestamp(request.expires_at, UTC).isoformat(),
        "metadata": {"tool": asked.tool, "arguments": asked.arguments, "runId": request.run_id},
    }
    return {key: value for key, value in interrupt.items() if value is not None}


def _messages(message: Message) -> Iterable[Json]:
    shown: Json = {"id": message.id, "role": message.role, "content": message.text}
    if message.role == "tool":
        shown["toolCallId"] = message.notes["call_id"]
    elif message.files:
        shown["content"] = [_part(item) for item in message.content]
    elif message.calls:
        shown["toolCalls"] = [
            {"id": id, "type": "function", "function": {"name": part.tool_name, "arguments": part.args_as_json_str()}}
            for id, part in message.calls.items()
        ]
    if isinstance(message.body, ModelResponse) and (thinking := message.body.thinking):
        yield {"id": _reasoning_id(message.id), "role": "reasoning", "content": thinking}
    yield shown


def _part(item: UserContent) -> Json:
    if not isinstance(item, BinaryContent):
        return {"type": "text", "text": item}
    family = item.media_type.partition("/")[0]
    source = {"type": "data", "value": item.base64, "mimeType": item.media_type}
    return {"type": family if family in ("image", "audio", "video") else "document", "source": source}
