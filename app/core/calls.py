"""A tool call and its one result, as the journal holds them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic_ai.messages import ToolCallPart, ToolReturnPart

from app.core.encoding import Json
from app.core.events import ToolResult
from app.core.messages import Message, ToolStatus
from app.core.run import Run

UNKNOWN = (
    "Outcome unknown: {reason}, so it may or may not have taken effect. "
    "Tell the user, and check before you try it again."
)
DOUBT = " This run was restored from a backup, so it may already have done this."


@dataclass
class Call:
    run: Run
    """The run at the calling agent's path."""
    id: str
    part: ToolCallPart

    @property
    def tool(self) -> str:
        return self.part.tool_name

    @property
    def path(self) -> str:
        return f"{self.run.path}/{self.id}"

    @cached_property
    def arguments(self) -> Json:
        return self.part.args_as_dict()

    @property
    def signature(self) -> tuple[str, Json]:
        return self.tool, self.arguments

    def recall(self) -> Message | None:
        entry = self.run.recall(self.id, self.signature)
        return Message.from_journal(entry) if entry else None

    def finish(self, status: ToolStatus, content: Any, metadata: Any = None, **notes: Any) -> Message:
        part = ToolReturnPart(
            self.tool,
            content,
            self.part.tool_call_id,
            tool_kind=self.part.tool_kind,
            metadata=metadata,
            outcome="failed" if status in ("cancelled", "unknown") else status,
        )
        message = Message.tool(self.id, part, status, **notes)
        if not isinstance(content, str) or metadata:
            try:
                Message.parse(message.role, message.encode())
            except ValueError:  # nested too deeply to be read back, which would cost the whole chat
                return self.finish(status, message.text, **notes)
        self.run.record(self.id, message.to_journal(), self.signature)
        if status == "unknown":
            self.run.effects.give_up(self.path)
        else:
            self.run.effects.settle(self.path)
        self.run.emit(ToolResult(message.id, self.id, self.tool, status, message.text))
        return message

    def lose(self, reason: str) -> Message:
        return self.finish("unknown", UNKNOWN.format(reason=reason))

    def close(self, status: ToolStatus, content: Any) -> Message:
        """The call's result. If it has none and had begun no side effect, this becomes its result."""
        if message := self.recall():
            return message
        if self.run.effects.unsettled(self.path, or_below=True):
            return self.lose("the call was cut off")
        return self.finish(status, content)
