"""A step with no model: one call that an MCP client makes to a pooled server, through the same gate."""

from dataclasses import asdict, dataclass
from typing import Any

from pydantic_ai import ModelResponse
from pydantic_ai.messages import ToolCallPart

from app.agents.gate import Gate
from app.agents.passage import invoke_admitted
from app.agents.step import Services
from app.core.calls import Call
from app.core.encoding import Json, dumps
from app.core.events import ToolCall
from app.core.messages import Message, call_id, open_calls
from app.core.run import Run
from app.tools.mcp.pool import Pool
from app.tools.tool import Relay, Target, Tool

DIRECT = "(mcp)"
"""The step's name, which no agent can have."""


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
    asked = DirectCall(**next(message.notes for message in reversed(run.transcript) if message.role == "user"))
    if not open_calls(run.transcript):
        run.append(message := Message("assistant", ModelResponse([ToolCallPart(asked.name, asked.arguments)])))
        run.emit(ToolCall(message.id, call_id(message.id, 0), asked.name, asked.arguments))
    ((id, part),) = open_calls(run.transcript).items()
    call, relay, pool = Call(run, id, part), Relay(asked.capabilities), services.toolbox.pool
    await pool.ready([asked.name] if asked.target[0] == "tools/call" else [])
    longest = run.limits.tool_result_characters
    gate = Gate(run, lambda: asked.offered(pool), lambda: services.rules, services.redact, longest, relay)
    if tool := gate.offered().get(asked.name):
        result = await gate.result_of(call, None, tool.definition, asked.arguments, invoke_admitted)
    else:
        result = call.close("failed", "The tool is no longer offered, so it was not run.")
    # With no `await` from here on, the server's answer is committed together with the call's result.
    run.append(result)
    run.append(Message.assistant(f"The call ended: {result.notes['status']}."))
    return relay.answer or {"failure": result.text}
