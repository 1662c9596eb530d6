"""Turns one model response's stream into the run's deltas."""

from pydantic_ai.messages import (
    AgentStreamEvent,
    ModelResponseRejectedEvent,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
    ToolCallPart,
    ToolCallPartDelta,
)

from app.core.encoding import dumps, new_id
from app.core.events import Delta, MessageDropped, TextDelta, ThinkingDelta, ToolCallDelta
from app.core.messages import call_id
from app.core.run import Run


class Relay:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.reset()

    def reset(self) -> None:
        """What follows is a new message."""
        self.message_id = new_id()
        self._calls: dict[int, tuple[str, str]] = {}
        self._begun = False

    def drop(self) -> None:
        if self._begun:
            self._run.emit(MessageDropped(self.message_id))
        self.reset()

    def __call__(self, event: AgentStreamEvent) -> None:
        match event:
            case (
                PartDeltaEvent(delta=TextPartDelta(content_delta=text)) | PartStartEvent(part=TextPart(content=text))
            ) if text:
                self._emit(TextDelta(self.message_id, text))
            case (
                PartDeltaEvent(delta=ThinkingPartDelta(content_delta=str(text)))
                | PartStartEvent(part=ThinkingPart(content=text))
            ) if text:
                self._emit(ThinkingDelta(self.message_id, text))
            case PartStartEvent(index=index, part=ToolCallPart(tool_name=tool, args=arguments)) if (
                index not in self._calls
            ):
                self._calls[index] = call_id(self.message_id, len(self._calls)), tool
                self._arguments(index, arguments)
            case PartDeltaEvent(index=index, delta=ToolCallPartDelta(args_delta=arguments)) if (
                arguments and index in self._calls
            ):
                self._arguments(index, arguments)
            case ModelResponseRejectedEvent():
                self.drop()

    def _arguments(self, index: int, arguments: object) -> None:
        text = arguments if isinstance(arguments, str) else dumps(arguments) if arguments else ""
        self._emit(ToolCallDelta(self.message_id, text, *self._calls[index]))

    def _emit(self, delta: Delta) -> None:
        self._begun = True
        self._run.emit(delta)
