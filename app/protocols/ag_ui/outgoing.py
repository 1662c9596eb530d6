"""Turns a run's events into AG-UI's, closing whatever it has opened before the stream ends."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import assert_never

from pydantic_ai import BinaryContent
from pydantic_ai.messages import UserContent

from app.core import events
from app.core.encoding import Json
from app.core.events import Delta, Logged, Problem
from app.core.messages import Message
from app.protocols.ag_ui.incoming import Approval, Input
from app.protocols.ag_ui.speech import Speech, reasoning_id
from app.protocols.ag_ui.steps import Steps
from app.runtime.requests import Request

APPROVAL_SCHEMA = Approval.model_json_schema()


class Translator:
    def __init__(self, input: Input) -> None:
        self._run = {"threadId": input.thread_id, "runId": input.run_id}
        self._parent = {"parentRunId": input.parent_run_id} if input.parent_run_id else {}
        self._held = input.held()
        self._exact = False  # a client's own copy of a message may be only its beginning
        self._speech, self._steps = Speech(), Steps("")

    def start(self) -> Json:
        return {"type": "RUN_STARTED", **self._run, **self._parent, "protocolVersion": "1.0"}

    def join(self, run_id: str, earlier: Sequence[Logged]) -> Iterator[Json]:
        self._steps = Steps(run_id)
        return self._steps.rejoin(earlier)

    def needs_snapshot(self, logged: Logged) -> bool:
        """AG-UI can take back what a client holds only by replacing all of its messages."""
        if "/" in logged.step:
            return False
        if isinstance(event := logged.event, events.MessageDropped | events.RunResumed):
            return self._speech.unfinished
        return isinstance(event, Delta) and not self._exact and event.message_id in self._held

    def snapshot(self, messages: Sequence[Message]) -> Iterator[Json]:
        yield from self._speech.close()
        yield from self._steps.hush()
        self._held, self._exact = {message.id for message in messages}, True
        yield {"type": "MESSAGES_SNAPSHOT", "messages": [shown for message in messages for shown in _messages(message)]}

    def translate(self, logged: Logged) -> Iterator[Json]:
        event, step = logged.event, logged.step
        if getattr(event, "message_id", None) in self._held:
            return
        match event:
            case (
                events.TextDelta()
                | events.ThinkingDelta()
                | events.ToolCallDelta()
                | events.ToolCall()
                | events.ToolResult()
            ):
                yield from self._steps.say(step, event) if "/" in step else self._speech.translate(event)
            case events.StepStarted() | events.StepFinished() | events.AgentStarted() | events.Planned():
                yield from self._steps.translate(step, event)
            case events.MessageDropped():
                yield from self._steps.hush(step)
            case events.RunResumed():
                yield from self._steps.hush()
            case events.Warned():
                yield {"type": "CUSTOM", "name": event.type, "value": {"code": event.code, "detail": event.detail}}
            case events.StateChanged():
                yield {"type": "STATE_SNAPSHOT", "snapshot": event.state}
            case events.RunFinished(error=Problem() as problem):
                yield from self.fail(problem)
            case events.RunFinished():
                result = {} if isinstance(event.output, str | None) else {"result": event.output}
                usage = [{"inputTokens": event.usage.input_tokens, "outputTokens": event.usage.output_tokens}]
                yield from self.finish(
                    {"type": "cancelled" if event.status == "cancelled" else "success"}, (), usage=usage, **result
                )
            case (
                events.RunStarted()
                | events.RunWaiting()
                | events.ToolProgress()
                | events.ApprovalRequired()
                | events.ApprovalResolved()
            ):
                pass
            case _:
                assert_never(event)

    def pause(self, requests: Sequence[Request]) -> Iterator[Json]:
        asked = [request for request in requests if request.question.kind != "frontend"]
        if interrupts := [_interrupt(request, self._steps.raiser_of(request)) for request in asked]:
            return self.finish({"type": "interrupt", "interrupts": interrupts}, requests)
        calls = [request.question.tool_call_id for request in requests]
        return self.finish({"type": "success", "pendingToolCallIds": calls}, requests)

    def finish(self, outcome: Json, waiting: Sequence[Request] = (), **fields: object) -> Iterator[Json]:
        yield from self._speech.close()
        yield from self._steps.close(waiting)
        yield {"type": "RUN_FINISHED", **self._run, "outcome": outcome, **fields}

    def fail(self, problem: Problem) -> Iterator[Json]:
        yield from self._speech.close()
        yield from self._steps.hush()
        yield {"type": "RUN_ERROR", "code": problem.code, "message": problem.detail}


def _interrupt(request: Request, subagent: str | None) -> Json:
    asked = request.question
    interrupt = {
        "id": request.id,
        "subagentRunId": subagent,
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
    if thinking := message.thinking:
        yield {"id": reasoning_id(message.id), "role": "reasoning", "content": thinking}
    yield shown


def _part(item: UserContent) -> Json:
    if not isinstance(item, BinaryContent):
        return {"type": "text", "text": item}
    family = item.media_type.partition("/")[0]
    source = {"type": "data", "value": item.base64, "mimeType": item.media_type}
    return {"type": family if family in ("image", "audio", "video") else "document", "source": source}
