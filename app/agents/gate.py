"""Every tool call passes here, and one that has finished gets its journalled result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_ai import ModelRetry, RunContext, ToolDefinition, ToolDenied, ToolFailed, ToolReturn
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import ToolCallPart

from app.agents.passage import Handler, Passage
from app.agents.tuning import tool_context
from app.core.calls import Call
from app.core.encoding import Json
from app.core.messages import Message, open_calls
from app.core.redaction import Redactor
from app.core.run import Run
from app.tools.rules import Rule
from app.tools.tool import Relay, Tool


@dataclass
class Gate:
    run: Run
    offered: Callable[[], Mapping[str, Tool]]
    rules: Callable[[], Sequence[Rule]]
    redact: Redactor
    longest_result: int
    relay: Relay | None = None
    entered: set[str] = field(default_factory=set)

    def tool_for(self, definition: ToolDefinition) -> Tool:
        return self.offered().get(definition.name) or Tool(definition, None, _marked_read_only(definition))

    async def admit(self, ctx: RunContext[Any], definition: ToolDefinition, args: Json, handler: Handler) -> Any:
        calls = open_calls(self.run.transcript).items()
        call = next((Call(self.run, id, part) for id, part in calls if part.tool_call_id == ctx.tool_call_id), None)
        if not call or call.tool != definition.name:
            raise ToolFailed("A tool can only be called by the model.")
        self.entered.add(call.id)
        return _for_the_agent(await self.result_of(call, ctx, definition, args, handler))

    async def result_of(
        self, call: Call, ctx: RunContext[Any] | None, definition: ToolDefinition, args: Json, handler: Handler
    ) -> Message:
        if message := call.recall():
            return message
        with self.run.branch(call.id) as branch:
            return await Passage(self, ctx, call, branch, definition, args, handler).through()


@dataclass
class Gated(AbstractCapability[Any]):
    """Puts the gate around all the tools of a user's agent, outside that agent's own hooks."""

    gate: Gate

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Json, handler: Handler
    ) -> Any:
        return await self.gate.admit(tool_context(), tool_def, args, handler)

    async def prepare_tools(self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]) -> list[ToolDefinition]:
        """A `requires_approval` tool would go round the gate."""
        return [
            replace(tool, kind="function", metadata={**(tool.metadata or {}), "requires_approval": True})
            if tool.kind == "unapproved"
            else tool
            for tool in tool_defs
        ]


def _marked_read_only(definition: ToolDefinition) -> bool:
    metadata = definition.metadata or {}
    marks = (
        metadata.get("read_only"),
        (metadata.get("annotations") or {}).get("readOnlyHint"),
        definition.annotations and definition.annotations.read_only,
        definition.tool_kind in ("tool-search", "capability-load"),
    )
    return True in marks and not metadata.get("requires_approval")


def _for_the_agent(message: Message) -> Any:
    part = message.result
    match part.outcome:
        case "success":
            return ToolReturn(part.content, metadata=part.metadata, tools=message.notes.get("reveals"))
        case "denied":
            return ToolDenied(message.text)
        case "retried":
            raise ModelRetry(message.text)
    raise ToolFailed(message.text)
