"""The capability that wraps every tool call, and gives the journalled result of one that has finished."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_ai import ModelRetry, RunContext, ToolDefinition, ToolDenied, ToolFailed, ToolReturn
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import ToolCallPart

from app.agents.passage import Handler, Passage
from app.core.calls import Call
from app.core.encoding import Json
from app.core.messages import Message, open_calls
from app.core.redaction import Redactor
from app.core.run import Run
from app.tools.rules import Rule
from app.tools.tool import Tool


@dataclass
class Gate(AbstractCapability[Any]):
    run: Run
    offered: Callable[[], Mapping[str, Tool]]
    rules: Callable[[], Sequence[Rule]]
    redact: Redactor
    longest_result: int
    entered: set[str] = field(default_factory=set)

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def tool_for(self, definition: ToolDefinition) -> Tool:
        return self.offered().get(definition.name) or Tool(definition, None, _marked_read_only(definition))

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Json, handler: Handler
    ) -> Any:
        calls = open_calls(self.run.transcript).items()
        id = next((id for id, part in calls if part.tool_call_id == call.tool_call_id), None)
        if not id:  # one tool calling another, which is part of the outer call
            raise ToolFailed("A tool can only be called by the model.")
        self.entered.add(id)
        ours = Call(self.run, id, call)
        if not (message := ours.recall()):
            with self.run.branch(id) as branch:
                message = await Passage(self, ctx, ours, branch, tool_def, args, handler).through()
        return _for_the_agent(message)


class OwnAgentGate(Gate):
    """For a user's agent, whose `requires_approval` tools would otherwise go round the gate."""

    async def prepare_tools(self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]) -> list[ToolDefinition]:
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
