"""The tools that ask the code graph."""

from collections.abc import Awaitable, Iterator

from pydantic_ai import ToolFailed

from app.core.encoding import Json, dumps
from app.core.errors import NarthexError
from app.knowledge.code.repositories import AFFECTS, CALLERS, Repositories
from app.tools.own import own_tool, text
from app.tools.tool import Invocation, Tool

FOUND = 40
SHOWN = ("name", "file", "line", "signature", "doc", "method_order", "edge", "distance", "guessed")
NAME = text("Such as `Class.method`, or a file's path.")


def code_tools(code: Repositories) -> Iterator[Tool]:
    async def search(invocation: Invocation, sought: str) -> str:
        return await _listed(code.search(invocation.run.owner, sought, FOUND // 2))

    async def callers(invocation: Invocation, name: str) -> str:
        return await _listed(code.affected(invocation.run.owner, name, 1, FOUND, CALLERS))

    async def impact(invocation: Invocation, name: str) -> str:
        return await _listed(code.affected(invocation.run.owner, name, 3, FOUND, AFFECTS))

    fields: Json = {"read_only": True, "on_request": True}
    if any(code.paths.values()):
        fields |= {
            "on_request": False,
            "capabilities": ("symbols",),
            "shown_if": lambda run: bool(code.paths.get(run.owner)),
        }
    sought = {"text": text("A name, or what it does.")}
    yield own_tool("find_symbols", "Find classes and functions in the indexed code.", search, sought, **fields)
    yield own_tool("find_callers", "List what calls a function or a class.", callers, {"name": NAME}, **fields)
    about = "List the code that a change to this could affect, nearest first."
    yield own_tool("find_affected", about, impact, {"name": NAME}, **fields)


async def _listed(found: Awaitable[list[Json]]) -> str:
    try:
        nodes = await found
    except NarthexError as error:
        raise ToolFailed(str(error)) from None
    more = f"\n[Only the first {FOUND} are shown.]" * (len(nodes) == FOUND)
    return dumps([{key: node[key] for key in SHOWN if node.get(key)} for node in nodes]) + more
