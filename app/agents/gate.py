"""Every tool call passes here, and one that has finished gets its journalled result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from pydantic import ValidationError
from pydantic_ai import ModelRetry, RunContext, ToolDefinition, ToolDenied, ToolFailed, ToolReturn
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ToolFailedError, ToolRetryError
from pydantic_ai.messages import ToolCallPart, ToolReturnPart
from pydantic_ai.tool_manager import ToolManager

from app.agents.passage import Handler, Passage, invoke_admitted
from app.agents.repair import FIXER, MOST_REPAIRS
from app.agents.tuning import tool_context
from app.core import tracing
from app.core.calls import Call
from app.core.encoding import Json, dumps
from app.core.events import ToolCall
from app.core.messages import Message, open_calls
from app.core.redaction import Redactor
from app.core.run import Run, Step
from app.core.settings import traces_hold_content
from app.tools.rules import Rule
from app.tools.tool import Relay, Tool

LONGEST_NESTED = 2_000_000


@dataclass
class Gate:
    run: Run
    offered: Callable[[], Mapping[str, Tool]]
    rules: Callable[[], Sequence[Rule]]
    redact: Redactor
    longest_result: int
    relay: Relay | None = None
    usable: Callable[[], Mapping[str, Tool]] = dict
    """All of the agent's tools, whether or not the model is shown them. A client's own are only for the model."""
    fixer: Callable[[Tool], Step | None] = lambda _: None
    hooked: bool = False
    """The agent is a user's own, so it has functions and hooks that only pydantic-ai can call."""
    in_script: bool = False
    counts_repeats: bool = True
    repairs: int = 0
    entered: set[str] = field(default_factory=set)
    nested: dict[str, tuple["Gate", Call]] = field(default_factory=dict)

    def tool_for(self, definition: ToolDefinition) -> Tool:
        return self.offered().get(definition.name) or Tool(definition, None, _marked_read_only(definition))

    def fixer_for(self, tool: Tool) -> Step | None:
        """A fixer's own calls have none."""
        return self.fixer(tool) if self.repairs < MOST_REPAIRS and f"/{FIXER}/" not in f"{self.run.path}/" else None

    async def admit(self, ctx: RunContext[Any], definition: ToolDefinition, args: Json, handler: Handler) -> Any:
        if nested := self.nested.pop(ctx.tool_call_id or "", None):
            return _for_the_agent(await nested[0].result_of(nested[1], ctx, definition, args, handler))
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
        about = {tracing.OPERATION: "execute_tool", "gen_ai.tool.name": call.tool, "gen_ai.tool.call.id": call.id}
        with call.run.branch(call.id) as branch, tracing.span(f"execute_tool {call.tool}", about) as span:
            message = await Passage(self, ctx, call, branch, definition, args, handler).through()
            if message.notes["status"] != "success":
                tracing.fail(span, message.notes["status"])
            if span.is_recording() and traces_hold_content():
                span.set_attributes(
                    {"gen_ai.tool.call.arguments": dumps(call.arguments), "gen_ai.tool.call.result": message.text}
                )
            return message

    def has_tool(self, ctx: RunContext[Any] | None, name: str) -> bool:
        return name in self.usable() or bool(self._manager_of(ctx, name))

    def _manager_of(self, ctx: RunContext[Any] | None, name: str) -> ToolManager[Any] | None:
        manager = ctx.tool_manager if ctx and self.hooked else None
        clients = name in self.offered() and name not in self.usable()
        return manager if manager and name in (manager.tools or ()) and not clients else None

    async def use(
        self, ctx: RunContext[Any] | None, outer: Call, run: Run, label: str, name: str, arguments: Json
    ) -> Message:
        """A call that a script makes. The model won't see its result, so that may be long."""
        gate = replace(self, longest_result=LONGEST_NESTED, in_script=True)
        return await gate.nest(ctx, outer, run, label, name, arguments)

    async def nest(
        self, ctx: RunContext[Any] | None, outer: Call, run: Run, label: str, name: str, arguments: Json
    ) -> Message:
        """A call inside the `outer` one, which the model did not make itself."""
        call = Call(run, id := f"{outer.id}-{label}", ToolCallPart(name, arguments, id))
        if not run.recall(f"{id}.made", ["making", call.signature]):
            run.record(f"{id}.made", True, ["making", call.signature])
            run.emit(ToolCall(outer.id, id, name, arguments))
        if finished := call.recall():
            return finished
        if manager := self._manager_of(ctx, name):
            self.nested[id] = self, call
            try:
                await manager.handle_call(call.part, wrap_validation_errors=False)
            except (ValidationError, ModelRetry, ToolFailed, ToolFailedError, ToolRetryError) as error:
                return call.close("failed", str(error))
        elif tool := self.usable().get(name):
            inner = replace(self, offered=self.usable)
            return await inner.result_of(call, None, tool.definition, arguments, invoke_admitted)
        return call.close("failed", f"There is no tool '{name[:100]}'.")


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
    part = cast(ToolReturnPart, message.framed.parts[0])
    match part.outcome:
        case "success":
            return ToolReturn(part.content, metadata=part.metadata, tools=message.notes.get("reveals"))
        case "denied":
            return ToolDenied(message.text)
        case "retried":
            raise ModelRetry(message.text)
    raise ToolFailed(part.content if isinstance(part.content, str) else message.text)
