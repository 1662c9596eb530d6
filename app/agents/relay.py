"""Turns one model response's stream into the run's deltas."""

import time
from contextvars import ContextVar

from pydantic_ai import ModelMessage, ModelResponse, ModelSettings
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
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel

from app.core.encoding import as_text, new_id
from app.core.events import Delta, MessageDropped, TextDelta, ThinkingDelta, ToolCallDelta
from app.core.messages import call_id
from app.core.run import Run

STEADY_SECONDS = 0.1

listening: ContextVar["Relay | None"] = ContextVar("listening")
"""The relay that is reading the model's stream in this task, with nothing in between that could change it."""


class Relay:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.reset()

    def reset(self) -> None:
        """What follows is a new message."""
        self.message_id = new_id()
        self.latest: Delta | None = None
        self._calls: dict[int, tuple[str, str]] = {}
        self._begun = False
        self.characters = 0
        self._ahead = 0
        self._ahead_since = 0.0

    def drop(self) -> None:
        if self._begun:
            self._run.emit(MessageDropped(self.message_id))
        self.reset()

    @property
    def steady(self) -> bool:
        """Whether one text has been running ahead for a while, so that no first token is due."""
        return self._ahead > 0 and time.monotonic() - self._ahead_since > STEADY_SECONDS

    def run_ahead(self, text: str) -> None:
        """Send more of the latest text now, and pass over it when pydantic-ai gets to it."""
        assert isinstance(self.latest, TextDelta | ThinkingDelta)
        if not self._ahead:
            self._ahead_since = time.monotonic()
        self._ahead += len(text)
        self.characters += len(text)
        self._run.emit(type(self.latest)(self.message_id, text))

    def __call__(self, event: AgentStreamEvent) -> None:
        match event:
            case PartDeltaEvent(delta=TextPartDelta(content_delta=text)) | PartStartEvent(part=TextPart(content=text)):
                self._prose(TextDelta, text)
            case PartDeltaEvent(delta=ThinkingPartDelta(content_delta=str(text))):
                self._prose(ThinkingDelta, text)
            case PartStartEvent(part=ThinkingPart(content=text)):
                self._prose(ThinkingDelta, text)
            case PartStartEvent(index=index, part=ToolCallPart() as part) if index not in self._calls:
                self._calls[index] = call_id(self.message_id, len(self._calls)), part.tool_name
                self._arguments(index, part.args)
            case PartDeltaEvent(index=index, delta=ToolCallPartDelta(args_delta=more)) if more and index in self._calls:
                self._arguments(index, more)
            case ModelResponseRejectedEvent():
                self.drop()

    def _prose(self, kind: type[TextDelta | ThinkingDelta], text: str) -> None:
        unsent, self._ahead = text[self._ahead :], max(self._ahead - len(text), 0)
        if unsent:
            self._emit(kind(self.message_id, unsent))

    def _arguments(self, index: int, arguments: object) -> None:
        text = as_text(arguments or "")
        self._emit(ToolCallDelta(self.message_id, text, *self._calls[index]))

    def _emit(self, delta: Delta) -> None:
        self.latest, self._begun = delta, True
        self.characters += len(delta.text)
        self._run.emit(delta)


class Relayed(WrapperModel):
    """Streams to the relay, and gives the agent only the whole response, which spares it its work on each event."""

    def __init__(self, wrapped: Model, relay: Relay) -> None:
        super().__init__(wrapped)
        self._relay = relay

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        token = listening.set(self._relay)
        try:
            async with self.wrapped.request_stream(messages, model_settings, model_request_parameters) as stream:
                async for event in stream:
                    self._relay(event)
        finally:
            listening.reset(token)
        return stream.get()
