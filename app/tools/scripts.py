"""The tool with which a model runs a script that calls its other tools."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pydantic_ai import ToolFailed
from pydantic_core import from_json

from app.core.encoding import plain
from app.core.loading import importing
from app.core.messages import Message
from app.core.tasks import task_group
from app.sandbox.spec import SandboxSpec
from app.tools.own import TEXT, own_tool
from app.tools.tool import OWN_PREFIX, Invocation, Tool

if TYPE_CHECKING:
    from app.sandbox.monty import Request

LONGEST = 100_000
ANY_TOOL = "call_tool"
READ_FILE = f"{OWN_PREFIX}_read_file"  # a file is text, whatever it holds
DESCRIPTION = f"""\
Run a Python script, to compute something or to make many tool calls and keep only what matters. You get what it \
prints and the value of its last expression. Each of your tools is an async function with keyword arguments: \
`await some_tool(a=1)`, or `await {ANY_TOOL}("some-tool", a=1)`. Use a plain `asyncio.gather` for several at once. A \
result that is a JSON object or list comes parsed, a file or any other as text, and a failure raises \
RuntimeError. It is a subset of Python, with modules such as json, re, math and datetime, and no packages, \
files, network or sleep.\
"""


def script_tool(spec: SandboxSpec) -> Tool:
    run = partial(_run, spec)
    return own_tool(
        "run_code",
        DESCRIPTION,
        run,
        {"code": TEXT | {"maxLength": LONGEST}},
        read_only=True,
        fixable=False,
        capabilities=("code",),
    )


async def _run(spec: SandboxSpec, invocation: Invocation, code: str) -> str:
    if not (began := invocation.run.recall("began")):
        invocation.run.record("began", began := time.time())
    calls, monty = _Calls(invocation), await importing(lambda: import_module("app.sandbox.monty"))
    ending = await monty.interpret(code, spec, began, calls.knows, calls.answer)
    lines = [ending.printed.rstrip("\n"), ending.error, *calls.remarks]
    lines += [f"{request.function} was not run, as it was never awaited." for request in ending.unawaited[:5]]
    if calls.made and (ending.error or any(status == "unknown" for _, status in calls.made)):
        made = ", ".join(f"{count} of {name} ({status})" for (name, status), count in calls.made.items())
        lines.append(f"These calls were made, so take care before you repeat them: {made}.")
    said = "\n".join(filter(None, lines)) or "It printed nothing."
    if ending.error:
        raise ToolFailed(said)
    return said


class _Calls:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self.made: Counter[tuple[str, str]] = Counter()
        self.remarks: list[str] = []
        """What the gateway said of a call, which is for the model and no part of the value."""

    def knows(self, function: str) -> bool:
        return function == ANY_TOOL or self._invocation.has_tool(function)

    async def answer(self, requests: Sequence["Request"]) -> list[Any]:
        async with task_group() as group:
            tasks = [group.create_task(self._call(request)) for request in requests]
        return [task.result() for task in tasks]

    async def _call(self, request: "Request") -> Any:
        by_name = request.function == ANY_TOOL and request.args
        name, *given = request.args if by_name else (request.function, *request.args)
        if name == self._invocation.call.tool:
            return RuntimeError("A script can't run another.")
        try:
            arguments = plain({**dict(*given), **request.kwargs})
        except (TypeError, ValueError):
            return TypeError(f"{name} takes keyword arguments that can be JSON.")
        result = await self._invocation.use(str(request.number), str(name), arguments)
        self.made[str(name), result.notes["status"]] += 1
        if result.notes["status"] != "success":
            return RuntimeError(result.text)
        if "excerpt" in result.notes:
            return RuntimeError(f"{name} was run, but its result is too long for a script.")
        if preface := result.text[: result.notes.get("preface", 0)].strip():
            self.remarks.append(f"{name}: {preface}")
        return value_of(result)


def value_of(result: Message) -> Any:
    """What the tool itself gave, parsed if it is a JSON object or list."""
    if not (isinstance(result.result.content, str) or result.files):
        return plain(result.result.content)
    text = result.text[result.notes.get("preface", 0) :]
    with suppress(ValueError):
        if text.lstrip().startswith(("{", "[")) and result.result.tool_name != READ_FILE:
            return from_json(text)
    return text
