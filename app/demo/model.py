"""A model made of three rules."""

import re
from collections.abc import AsyncIterator
from typing import NoReturn

from pydantic_ai.messages import ModelMessage, ToolReturnPart, UserPromptPart
from pydantic_ai.models.function import AgentInfo, DeltaToolCall, DeltaToolCalls, FunctionModel

from app.core.encoding import Json, dumps
from app.core.errors import ModelError

EXAMPLE_SERVER = {"command": "narthex", "args": ["example-server"]}

NUMBER = r"(-?\d{1,15}(?:\.\d+)?)"
HELP = (
    "I am a rule-based demo model, not an AI. Try 'What is 2 + 3?', 'Save a note: buy milk', which asks for "
    "your approval, or 'List my notes'. Set NARTHEX_MODEL to talk to a real model."
)


def _call_for(text: str) -> tuple[str, Json] | None:
    if note := re.search(
        r"\b(?:note|remember|save)\b(?: a note\b)?(?: that\b)?\W*(.+)", text, re.IGNORECASE | re.DOTALL
    ):
        return "example_save_note", {"text": note[1]}
    if sum := re.search(rf"{NUMBER} ?(?:\+|plus|and) ?{NUMBER}", text):
        return "example_add", {"a": float(sum[1]), "b": float(sum[2])}
    return ("example_list_notes", {}) if "notes" in text.lower() else None


async def _reply(messages: list[ModelMessage], info: AgentInfo) -> AsyncIterator[str | DeltaToolCalls]:
    last = messages[-1].parts[-1]
    said = last.content if isinstance(last, UserPromptPart) and isinstance(last.content, str) else ""
    if isinstance(last, ToolReturnPart):
        result = re.sub(r"\n?</?untrusted-[^>]*>\n?", "", last.model_response_str(wrap_if_error=False))
        yield f"Demo model here. {last.tool_name} gave: {result}"
    elif (call := _call_for(said)) and any(tool.name == call[0] for tool in info.function_tools):
        yield {0: DeltaToolCall(call[0], dumps(call[1]))}
    else:
        yield HELP


def _refuse(_messages: list[ModelMessage], _info: AgentInfo) -> NoReturn:
    raise ModelError("The demo model can't summarise, or describe a picture.")


def demo_model() -> FunctionModel:
    return FunctionModel(_refuse, stream_function=_reply, model_name="demo")
