"""Turns a run's events into the chunks of one assistant message."""

from collections.abc import Iterator, Mapping

from pydantic_ai.ui.vercel_ai import response_types as ui

from app.core import events
from app.core.events import Logged, RunFinished
from app.protocols.following import Spoken
from app.protocols.vercel.incoming import QUESTION, WAITING
from app.runtime.requests import Request

Chunks = Iterator[ui.BaseChunk]


class Translator:
    def __init__(self, calls: Mapping[str, bool]) -> None:
        """`calls` are those that the client's message holds already, and whether each has its result."""
        self._calls = dict(calls)
        self._spoken = Spoken()
        self._step: str | None = None
        self._prose: ui.TextEndChunk | ui.ReasoningEndChunk | None = None

    def translate(self, logged: Logged) -> Chunks:
        match event := self._spoken(logged):
            case events.TextDelta():
                if not (isinstance(self._prose, ui.TextEndChunk) and self._step == event.message_id):
                    yield from self._enter(event.message_id)
                    self._prose = ui.TextEndChunk(id=event.message_id)
                    yield ui.TextStartChunk(id=event.message_id)
                yield ui.TextDeltaChunk(id=event.message_id, delta=event.text)
            case events.ThinkingDelta():
                if not (isinstance(self._prose, ui.ReasoningEndChunk) and self._step == event.message_id):
                    yield from self._enter(event.message_id)
                    self._prose = ui.ReasoningEndChunk(id=event.message_id)
                    yield ui.ReasoningStartChunk(id=event.message_id)
                yield ui.ReasoningDeltaChunk(id=event.message_id, delta=event.text)
            case events.ToolCall() if "/" not in logged.step and event.tool_call_id not in self._calls:
                yield from self._enter(event.message_id)
                yield from self._call(event.tool_call_id, event.tool, event.arguments)
            case events.ToolResult() if event.tool_call_id in self._calls:
                yield self._result(event.tool_call_id, event.status, event.content)
            case events.ApprovalResolved() if self._calls.get(event.request_id) is False:  # a question
                yield self._result(event.request_id, "success", {"decision": event.decision})

    def _call(self, id: str, tool: str, input: object) -> Chunks:
        if id not in self._calls:
            self._calls[id] = False
            yield ui.ToolInputAvailableChunk(tool_call_id=id, tool_name=tool, input=input)

    def _result(self, id: str, status: str, content: object) -> ui.BaseChunk:
        self._calls[id] = True
        if status == "success":
            return ui.ToolOutputAvailableChunk(tool_call_id=id, output=content)
        if status == "denied":
            return ui.ToolOutputDeniedChunk(tool_call_id=id)
        return ui.ToolOutputErrorChunk(tool_call_id=id, error_text=str(content))

    def pause(self, waiting: list[Request]) -> Chunks:
        """`useChat` goes on once each call of the last step is answered, so all that is asked goes in that step."""
        yield from self._close_prose()
        asking = set()
        for request in waiting:
            asked = request.question
            if asked.kind == "tool":
                asking.add(id := asked.tool_call_id or request.id)
                yield from self._call(id, asked.tool or QUESTION, asked.arguments)
                yield ui.ToolApprovalRequestChunk(approval_id=request.id, tool_call_id=id)
            elif asked.kind == "input":
                asking.add(request.id)
                yield from self._call(request.id, QUESTION, {"message": asked.message, "schema": asked.schema})
        for id in [id for id, ended in self._calls.items() if not ended and id not in asking]:  # such as a delegate
            yield ui.ToolOutputAvailableChunk(tool_call_id=id, output=WAITING)
        yield from self._leave()
        yield ui.FinishChunk(finish_reason="tool-calls")

    def finish(self, ending: RunFinished) -> Chunks:
        for id in [id for id, ended in self._calls.items() if not ended]:
            yield self._result(id, "cancelled", "The run ended before this call had a result.")
        if ending.status != "completed":  # an empty last step, or `useChat` would send the answered calls again
            yield from self._enter("ending")
        yield from self._leave()
        if ending.error:
            yield ui.ErrorChunk(error_text=ending.error.detail)
        else:
            yield ui.FinishChunk(finish_reason="stop") if ending.status == "completed" else ui.AbortChunk()

    def _enter(self, step: str) -> Chunks:
        if self._step == step:
            yield from self._close_prose()
        else:
            yield from self._leave()
            self._step = step
            yield ui.StartStepChunk()

    def _leave(self) -> Chunks:
        yield from self._close_prose()
        if self._step:
            self._step = None
            yield ui.FinishStepChunk()

    def _close_prose(self) -> Chunks:
        if prose := self._prose:
            self._prose = None
            yield prose
