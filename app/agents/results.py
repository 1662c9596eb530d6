"""Makes a call's result from what its tool gave. A long one is stored whole, and the model reads it in pages."""

import asyncio
from typing import Any

from pydantic_ai import ToolFailed, ToolReturn
from pydantic_ai.messages import ToolReturnPart
from pydantic_core import to_jsonable_python

from app.core.encoding import Json, dumps
from app.core.messages import Message, ToolStatus
from app.core.redaction import Redactor
from app.core.verdicts import Finding
from app.guardrails.checks import check, refusal, sifted
from app.guardrails.sieve import texts_in
from app.tools.own import TEXT, own_tool
from app.tools.tool import Invocation

PAGE = 20_000


async def conclude(
    invocation: Invocation, redact: Redactor, status: ToolStatus, result: Any, preface: str, *, untrusted: bool
) -> Message:
    """`preface` is the gateway's own word on the call."""
    returned = result if isinstance(result, ToolReturn) else ToolReturn(result)
    content = returned.return_value
    if extra := returned.content:
        content = [content, *([extra] if isinstance(extra, str) else extra)]
    draft = ToolReturnPart(invocation.call.tool, content)
    text = whole = content if isinstance(content, str) else draft.model_response_str()
    notes: Json = {"reveals": returned.tools} if returned.tools else {}
    if status != "success":
        text = redact(text)
    if (finding := await _guarded(invocation, text)).action == "block":
        return invocation.call.finish(
            "failed", f"{preface}The call ended as {status}. {refusal('tool_result', finding)}"
        )
    text = finding.of(text)
    if len(text) > invocation.longest_result:
        text, notes["excerpt"] = _excerpt(invocation, text), True
    if untrusted and (draft.files or any(map(str.isalpha, text[:100])) or text[100:]):  # a number gives no orders
        notes["untrusted"] = True
    if preface:
        notes["preface"] = len(preface)
    if (text := preface + text) != whole:
        content = [text, *draft.files] if draft.files else text
    return invocation.call.finish(status, content, to_jsonable_python(returned.metadata, fallback=repr), **notes)


async def _guarded(invocation: Invocation, text: str) -> Finding:
    """An MCP client gets the server's own answer, which may say more than the text does."""
    run, relay = invocation.run, invocation.relay
    finding = await check(run, "tool_result", text, invocation.call.tool)
    if relay and (answer := relay.answer):
        sieve = run.guardrails.sieves["tool_result"]
        if sieve.acts and (whole := await sifted(sieve, "\n".join(texts_in(answer)))).action == "block":
            finding = whole
        if finding.action == "block" or (run.guardrails.steps["tool_result"] and finding.of(text) != text):
            relay.answer = None
        elif sieve.acts:
            relay.answer = await asyncio.to_thread(sieve.redacted, answer)
    return finding


def _page_length(invocation: Invocation) -> int:
    return min(PAGE, invocation.longest_result // 2)


def _excerpt(invocation: Invocation, text: str) -> str:
    id, shown = invocation.run.effects.keep_output(text), _page_length(invocation)
    more = dumps({"id": id, "offset": shown})
    return f"{text[:shown]}\n[Cut at {shown} of {len(text)} characters. For more, call {READ_RESULT.name} with {more}.]"


async def _read_result(invocation: Invocation, id: str, offset: int) -> str:
    length = _page_length(invocation)
    if (text := await invocation.run.effects.read_output(id, int(offset), length)) is None:
        raise ToolFailed(f"This chat has no stored result '{id}'.")
    return f"{text}\n[{f'Goes on at offset {offset + length}.' if len(text) == length else 'End.'}]"


READ_RESULT = own_tool(
    "read_result",
    "Read more of a tool result that was cut short.",
    _read_result,
    {"id": TEXT, "offset": {"type": "integer", "minimum": 0, "maximum": 2**31, "description": "In characters."}},
    read_only=True,
)
