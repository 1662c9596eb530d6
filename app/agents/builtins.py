"""The tools that come from an agent's place in a run: shared state, the client's tools and delegates."""

from functools import partial
from typing import Any

from pydantic_ai import ToolDefinition, ToolFailed
from pydantic_ai.messages import FileUrl

from app.core.encoding import Json, dumps
from app.core.errors import Invalid
from app.core.messages import Message
from app.core.outputs import parts_of
from app.core.questions import Question
from app.core.run import Frontend, Step
from app.flow.schemas import allows
from app.guardrails.outlet import heard
from app.tools.own import own_tool, text
from app.tools.schemas import BadSchema, repair
from app.tools.tool import Invocation, Tool

TASK = text("All that it needs to know. It does not see this conversation.")


async def _update_state(invocation: Invocation, changes: Json) -> str:
    invocation.run.share(invocation.run.frontend.state | changes)
    return "The state is updated."


UPDATE_STATE = own_tool(
    "update_state",
    "Change the state that is shared with the user's app. Each key that you give replaces that key's whole value.",
    _update_state,
    {"changes": {"type": "object", "additionalProperties": True}},
    read_only=True,
    trusted=True,
)


async def hand_over(name: str, step: Step, invocation: Invocation, task: Any) -> Any:
    parts = parts_of(await heard(invocation.run, await invocation.run.call(name, step, task)))
    shown = [part.url if isinstance(part, FileUrl) else part for part in parts]  # or it would be fetched
    return shown if shown[1:] else shown[0]


def delegate(name: str, description: str, step: Step, takes: Json) -> Tool:
    """An agent or a flow as a tool, whose one argument is the step's input."""
    about = f"Give a task to the agent '{name}'. {description}".strip()
    task = TASK if allows(takes, "string") else takes
    return own_tool(f"ask_{name}", about, partial(hand_over, name, step), {"task": task}, read_only=True, fixable=False)


def frontend_tools(frontend: Frontend) -> list[Tool]:
    tools = [UPDATE_STATE] if frontend.state and isinstance(frontend.state, dict) else []
    for position, declared in enumerate(frontend.tools):
        try:
            schema = repair(declared.get("parameters"))
        except BadSchema as error:
            raise Invalid(f"tools.{position}.parameters: {error}.") from None
        definition = ToolDefinition(
            name=declared["name"], description=declared["description"], parameters_json_schema=schema
        )
        tools.append(Tool(definition, _ask_client, read_only=True, fixable=False))
    return tools


async def _ask_client(invocation: Invocation) -> Any:
    call = invocation.call
    question = Question(kind="frontend", tool=call.tool, arguments=invocation.arguments, tool_call_id=call.id)
    decision = await invocation.run.ask("client", question)
    if not decision.approved:
        raise ToolFailed(decision.feedback or "The client gave no result in time.")
    result = Message.from_journal(decision.content)
    return result.content if result.files else result.text


def frontend_instructions(frontend: Frontend) -> str | None:
    lines = [f"{item['description']}: {item['value']}" for item in frontend.context]
    lines += [f"Shared state: {dumps(frontend.state)}"] if frontend.state else []
    return "\n".join(["The user's app gives this context:", *lines]) if lines else None
