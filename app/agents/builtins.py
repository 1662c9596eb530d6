"""The tools that the gateway itself offers: reading long results, shared state, the client's tools and delegates."""

from typing import Any

from pydantic_ai import ToolDefinition, ToolFailed
from pydantic_ai.messages import FileUrl

from app.core.encoding import Json, dumps
from app.core.errors import Invalid
from app.core.messages import Message
from app.core.outputs import parts_of
from app.core.questions import Question
from app.core.run import Frontend, Step
from app.tools.schemas import BadSchema, mismatch, repair
from app.tools.tool import OWN_PREFIX, Invocation, Tool

PAGE = 20_000


def _own(name: str, description: str, invoke: Any, **properties: Json) -> Tool:
    schema = {"type": "object", "properties": properties, "required": list(properties)}

    async def checked(invocation: Invocation) -> Any:
        if problem := mismatch(schema, invocation.arguments):
            raise ToolFailed(f"arguments{problem}")
        return await invoke(invocation, *(invocation.arguments[name] for name in properties))

    definition = ToolDefinition(name=f"{OWN_PREFIX}_{name}", description=description, parameters_json_schema=schema)
    return Tool(definition, checked, read_only=True)


def _page_length(invocation: Invocation) -> int:
    return min(PAGE, invocation.longest_result // 2)


async def _read_result(invocation: Invocation, id: str, offset: int) -> str:
    length = _page_length(invocation)
    if (text := await invocation.run.effects.read_output(id, int(offset), length)) is None:
        raise ToolFailed(f"This chat has no stored result '{id}'.")
    return f"{text}\n[{f'Goes on at offset {offset + length}.' if len(text) == length else 'End.'}]"


READ_RESULT = _own(
    "read_result",
    "Read more of a tool result that was cut short.",
    _read_result,
    id={"type": "string"},
    offset={"type": "integer", "minimum": 0, "maximum": 2**31, "description": "In characters."},
)


def excerpt(invocation: Invocation, text: str) -> str:
    id, shown = invocation.run.effects.keep_output(text), _page_length(invocation)
    more = dumps({"id": id, "offset": shown})
    return f"{text[:shown]}\n[Cut at {shown} of {len(text)} characters. For more, call {READ_RESULT.name} with {more}.]"


async def _update_state(invocation: Invocation, changes: Json) -> str:
    invocation.run.share(invocation.run.frontend.state | changes)
    return "The state is updated."


UPDATE_STATE = _own(
    "update_state",
    "Change the state that is shared with the user's app. Each key that you give replaces that key's whole value.",
    _update_state,
    changes={"type": "object", "additionalProperties": True},
)


def delegate(name: str, description: str, step: Step) -> Tool:
    async def hand_over(invocation: Invocation, task: str) -> Any:
        parts = parts_of(await invocation.run.call(name, step, task))
        shown = [part.url if isinstance(part, FileUrl) else part for part in parts]  # or it would be fetched
        return shown if shown[1:] else shown[0]

    task = {"type": "string", "description": "All that it needs to know. It does not see this conversation."}
    return _own(f"ask_{name}", f"Give a task to the agent '{name}'. {description}".strip(), hand_over, task=task)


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
        tools.append(Tool(definition, _ask_client, read_only=True))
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
