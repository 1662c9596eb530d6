"""Tool calls for a model that has none: the tools go in its instructions, and calls are read from its text."""

import json
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import json5
from pydantic_ai import ModelMessage, ModelRequest, ModelResponse, ModelSettings, RunContext
from pydantic_ai import messages as parts
from pydantic_ai.models import ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.usage import RequestUsage

from app.agents.relay import listening
from app.core.encoding import dumps
from app.tools.mcp.names import ILLEGAL, LONGEST

OPEN, CLOSE = "<tool_call>", "</tool_call>"
CALL = re.compile(rf"{OPEN}\s*(?:```\w*\s*)?(?=[{{[]|<function)")
UNDECIDED = re.compile(rf"{OPEN}\s*(?:`+\w*\s*|<\w*)?$")
LONGEST_LOOSE = 4000  # the lenient parser is slow
INSTRUCTIONS = f"""\
You can call the tools below. To call one, end your reply with:
{OPEN}{{"name": "the tool", "arguments": {{"a parameter": "its value"}}}}{CLOSE}
You may write several. Then stop, and their results will follow. If you need no tool, just answer.
"""


class Prompted(WrapperModel):
    def prepare_request(
        self, model_settings: ModelSettings | None, model_request_parameters: ModelRequestParameters
    ) -> tuple[ModelSettings | None, ModelRequestParameters]:
        return model_settings, model_request_parameters

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        async with self.request_stream(messages, model_settings, model_request_parameters) as stream:
            async for _ in stream:
                pass
        return stream.get()

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        asked = model_request_parameters
        lines = [
            dumps({"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema})
            for tool in (*asked.function_tools, *asked.output_tools)
        ]
        told = [part.content for part in asked.instruction_parts or ()]
        if lines:
            told.append(INSTRUCTIONS + "\n".join(lines))
        plain = ModelRequestParameters(instruction_parts=[parts.InstructionPart("\n\n".join(told))] * bool(told))
        token = listening.set(None)  # or the text would go out before the calls are taken from it
        try:
            history = [_in_words(message) for message in messages]
            async with self.wrapped.request_stream(history, model_settings, plain, run_context) as stream:
                yield _Reading(asked, stream)
        finally:
            listening.reset(token)


def _in_words(message: ModelMessage) -> ModelMessage:
    if isinstance(message, ModelResponse):
        calls = [OPEN + dumps({"name": c.tool_name, "arguments": c.args_as_dict()}) + CLOSE for c in message.tool_calls]
        return replace(message, parts=[parts.TextPart("\n".join([message.text or "", *calls]).strip())])
    others, said = [], list[parts.UserContent]()
    for part in message.parts:
        if isinstance(part, parts.ToolReturnPart):
            said += [f"The result of {part.tool_name}:\n{part.model_response_str()}", *part.files]
        elif isinstance(part, parts.UserPromptPart):
            said += [part.content] if isinstance(part.content, str) else part.content
        else:
            others.append(part)
    # One message, since the templates of such models often insist that the two roles take turns.
    texts = [item for item in said if isinstance(item, str)]
    spoken = [parts.UserPromptPart("\n\n".join(texts) if len(texts) == len(said) else said)] if said else []
    return ModelRequest([*others, *spoken], instructions=message.instructions)


def _prose_ends(text: str) -> int:
    """Where a call begins, or what may yet turn out to be one."""
    if tag := CALL.search(text) or UNDECIDED.search(text):
        return tag.start()
    return len(text) - max(n for n in range(len(OPEN)) if text.endswith(OPEN[:n]))


def _calls_in(text: str) -> Iterator[tuple[str, Any]]:
    position = 0
    while tag := CALL.search(text, position):
        found, position = _object_at(text, tag.end())
        for call in found if isinstance(found, list) else [found]:
            if isinstance(call, dict):
                arguments = call.get("arguments", call.get("parameters")) or {}
                legal = ILLEGAL.sub("_", str(call.get("name")))[:LONGEST]  # another model may be sent this chat
                yield legal, arguments if isinstance(arguments, dict | str) else dumps(arguments)
            else:  # the model is then told that this is not JSON
                name = re.search(r'(?:"name"\s*:\s*"|<function=)([\w-]+)', str(call))
                yield name[1] if name else "unnamed", str(call)


def _object_at(text: str, start: int) -> tuple[Any, int]:
    """The object, or its text if it can't be read, and where it ends."""
    with suppress(ValueError, RecursionError):
        return json.JSONDecoder(strict=False).raw_decode(text, start)
    block = re.split(f"{OPEN}|{CLOSE}", text[start:], maxsplit=1)[0]
    with suppress(ValueError, RecursionError):
        if len(block) <= LONGEST_LOOSE:
            return json5.loads(block[: block.rfind("}") + 1]), start + len(block)
    return block, start + len(block)


@dataclass
class _Reading(StreamedResponse):
    inner: StreamedResponse

    async def _get_event_iterator(self) -> AsyncIterator[parts.ModelResponseStreamEvent]:
        manager, held, calling = self._parts_manager, "", False
        async for event in self.inner:
            match event:
                case parts.PartStartEvent(part=parts.TextPart(content=text)):
                    held += text
                case parts.PartDeltaEvent(delta=parts.TextPartDelta(content_delta=text)):
                    held += text
                case (
                    parts.PartStartEvent(part=parts.ThinkingPart(content=thought))
                    | parts.PartDeltaEvent(delta=parts.ThinkingPartDelta(content_delta=str(thought)))
                ):
                    for made in manager.handle_thinking_delta(vendor_part_id="thinking", content=thought):
                        yield made
            if not calling:
                calling, end = bool(CALL.search(held)), _prose_ends(held)
                prose, held = held[:end], held[end:]
                for made in manager.handle_text_delta(vendor_part_id="text", content=prose) if prose else ():
                    yield made
        for made in manager.handle_text_delta(vendor_part_id="text", content=held) if held and not calling else ():
            yield made
        for position, (name, arguments) in enumerate(_calls_in(held)):
            yield manager.handle_tool_call_part(vendor_part_id=position, tool_name=name, args=arguments)
        self.finish_reason, self.provider_details = self.inner.finish_reason, self.inner.provider_details

    async def close_stream(self) -> None:
        await self.inner.close_stream()

    @property
    def usage(self) -> RequestUsage:
        return self.inner.usage

    @property
    def model_name(self) -> str:
        return self.inner.model_name

    @property
    def provider_name(self) -> str | None:
        return self.inner.provider_name

    @property
    def provider_url(self) -> str | None:
        return self.inner.provider_url

    @property
    def timestamp(self) -> datetime:
        return self.inner.timestamp
