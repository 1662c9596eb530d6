"""One agent's messages as AG-UI's events. It knows what it has opened, and can close that."""

from collections.abc import Iterator

from app.core import events
from app.core.encoding import Json, dumps

Said = events.Delta | events.ToolCall | events.ToolResult


class Speech:
    def __init__(self) -> None:
        self._text: str | None = None
        self._reasoning: str | None = None
        self._calls: dict[str, bool] = {}  # whether each open call has any arguments yet

    @property
    def unfinished(self) -> bool:
        return bool(self._text or self._reasoning or self._calls)

    def translate(self, event: Said) -> Iterator[Json]:
        match event:
            case events.TextDelta():
                if self._text != event.message_id:
                    yield from self._close_prose()
                    self._text = event.message_id
                    yield {"type": "TEXT_MESSAGE_START", "messageId": self._text, "role": "assistant"}
                yield {"type": "TEXT_MESSAGE_CONTENT", "messageId": self._text, "delta": event.text}
            case events.ThinkingDelta():
                if self._reasoning != reasoning_id(event.message_id):
                    yield from self._close_prose()
                    self._reasoning = reasoning_id(event.message_id)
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

    def _close_prose(self) -> Iterator[Json]:
        if self._text:
            yield {"type": "TEXT_MESSAGE_END", "messageId": self._text}
        if self._reasoning:
            yield {"type": "REASONING_MESSAGE_END", "messageId": self._reasoning}
            yield {"type": "REASONING_END", "messageId": self._reasoning}
        self._text = self._reasoning = None

    def close(self) -> Iterator[Json]:
        yield from self._close_prose()
        while self._calls:
            yield {"type": "TOOL_CALL_END", "toolCallId": self._calls.popitem()[0]}


def reasoning_id(message_id: str) -> str:
    return f"{message_id}-reasoning"
