"""Steps with no model: one call, which an MCP client or a flow makes, through the same gate as any other."""

from dataclasses import asdict, dataclass
from typing import Any

from pydantic_ai import ModelResponse
from pydantic_ai.messages import ToolCallPart

from app.agents.gate import LONGEST_NESTED, Gate
from app.agents.passage import invoke_admitted
from app.agents.step import Services
from app.core.calls import Call
from app.core.encoding import Json, dumps
from app.core.errors import Denied, StepFailed
from app.core.events import ToolCall
from app.core.messages import Message, call_id, last_asked, open_calls, since_asked
from app.core.run import Run
from app.tools.mcp.pool import Pool
from app.tools.scripts import value_of
from app.tools.tool import Relay, Target, Tool

DIRECT = "(mcp)"
PLAIN = "(plain)"
"""The names of two steps, which no agent can have."""


@dataclass
class DirectCall:
    name: str
    """The pooled name."""
    server: str
    own_name: str
    target: Target
    arguments: Json
    capabilities: Json

    def message(self) -> Message:
        message = Message.user(f"{self.name} {dumps(self.arguments)}")
        message.body.metadata = asdict(self)
        return message

    def offered(self, pool: Pool) -> dict[str, Tool]:
        target = Target(*self.target)
        if target.method != "tools/call":
            return {self.name: pool.reader(self.server, self.own_name, target)}
        tool = pool.tools.get(self.name)
        return {self.name: tool} if tool else {}


async def call_directly(services: Services, run: Run, _input: Any) -> Json:
    """Gives the server's `result` or `error` as it was sent, or else the `failure` that kept it from answering."""
    asked = DirectCall(**last_asked(run.transcript).notes)
    relay, pool = Relay(asked.capabilities), services.toolbox.pool
    await pool.ready([asked.name] if asked.target[0] == "tools/call" else [])
    longest = run.limits.tool_result_characters
    gate = Gate(run, lambda: asked.offered(pool), lambda: services.rules, services.redact, longest, relay)
    result = await _call_once(gate, asked.name, asked.arguments)
    # With no `await` from here on, the server's answer is committed together with the call's result.
    run.append(Message.assistant(f"The call ended: {result.notes['status']}."))
    return relay.answer or {"failure": result.text}


async def call_for_a_flow(services: Services, name: str, fixed: Json, run: Run, input: Any) -> Any:
    toolbox = services.toolbox
    await toolbox.ready([name])
    gate = Gate(run, lambda: toolbox.tools, lambda: services.rules, services.redact, LONGEST_NESTED)
    gate.usable, gate.in_script, gate.counts_repeats = gate.offered, True, False
    schema = toolbox.tools[name].definition.parameters_json_schema if name in toolbox.tools else {}
    result = await _call_once(gate, name, _arguments(schema, input, fixed))
    if (status := result.notes["status"]) != "success":
        raise (Denied if status == "denied" else StepFailed)(f"{name}: {result.text[:2000]}")
    if "excerpt" in result.notes:
        raise StepFailed(f"{name} was run, but its result is over {LONGEST_NESTED} characters.")
    return [value_of(result), *result.files] if result.files else value_of(result)


def _arguments(schema: Json, input: Any, fixed: Json) -> Json:
    """An input that is not an object is the one argument that is still needed."""
    known, required = schema.get("properties", {}), schema.get("required", ())
    if not isinstance(input, dict):
        missing = [name for name in required if name not in fixed]
        return ({missing[0]: input} if len(missing) == 1 else {}) | fixed
    wanted = {key: value for key, value in input.items() if key in known or schema.get("additionalProperties")}
    return {key: value for key, value in wanted.items() if value is not None or key in required} | fixed


async def _call_once(gate: Gate, name: str, arguments: Json) -> Message:
    run = gate.run
    if not (made := next((message for message in since_asked(run.transcript) if message.calls), None)):
        run.append(made := Message("assistant", ModelResponse([ToolCallPart(name, arguments)])))
        run.emit(ToolCall(made.id, call_id(made.id, 0), name, arguments))
    call = Call(run, *next(iter(made.calls.items())))
    if (tool := gate.offered().get(name)) and tool.invoke:
        result = await gate.result_of(call, None, tool.definition, call.arguments, invoke_admitted)
    else:
        result = call.close("failed", "The tool is not offered, so it was not run.")
    if open_calls(run.transcript):
        run.append(result)
    return result
