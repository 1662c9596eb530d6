"""The tools that remember, recall and forget."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_ai import ToolFailed

from app.core.encoding import Json, dumps
from app.core.errors import NarthexError, describe
from app.core.run import Run
from app.knowledge.knowledge import Knowledge, View
from app.knowledge.memory.memory import Note, Scope, Viewer
from app.knowledge.memory.recalling import line_of
from app.tools.own import TEXT, own_tool, text
from app.tools.tool import OWN_PREFIX, Invocation, Tool

RECALL, FOUND = f"{OWN_PREFIX}_recall", 10
ENTITY = {"name": TEXT, "type": {"enum": ["person", "organisation", "place", "symbol", "concept"]}}
NOTE = {
    "text": text("One fact, which can be understood alone."),
    "scope": {"enum": list(get_args(Scope)), "default": "owner"},
    "replaces": text("The id of a memory that this outdates.", default=None),
    "entities": {"type": "array", "items": {"type": "object", "properties": ENTITY}, "default": []},
    "asked": {"type": "boolean", "default": True, "description": "False unless the user asked you to remember it."},
}
VIEWS = "By meaning; the strongest; past runs with these words or this tool; or all about this name."


def memory_tools(knowledge: Knowledge) -> Iterator[Tool]:
    """Each can safely be made twice, and so counts as read-only."""

    def has_memory(run: Run) -> bool:
        return bool(knowledge.viewer_of(run))

    def has_any(run: Run) -> bool:
        viewer, held = bool(knowledge.memories.holders) and knowledge.viewer_of(run), knowledge.memories.holders
        return bool(viewer and not held.isdisjoint([*viewer.holders, viewer.holder("lessons")]))

    async def narrow(tool: Tool, run: Run, arguments: Json) -> Tool:
        concerned = await knowledge.memories.among([str(arguments.get("id", ""))])
        of_team = arguments.get("scope") == "team" or any(memory.scope == "team" for memory in concerned)
        return replace(tool, always_asks=of_team or run.by_agent or _may_be_misled(run))

    common: Json = {"read_only": True, "capabilities": ("memory",), "on_request": not knowledge.memories.spec.enabled}
    writing = common | {"narrow": narrow, "trusted": True, "fixable": False}
    about = "Remember a lasting fact about the user or their work, for later chats."
    yield own_tool("remember", about, partial(_with_viewer, knowledge, _remember), NOTE, shown_if=has_memory, **writing)
    parameters = {"text": TEXT, "view": {"enum": list(get_args(View)), "default": "semantic", "description": VIEWS}}
    yield own_tool(
        "recall",
        "Search your memory.",
        partial(_with_viewer, knowledge, _recall),
        parameters,
        shown_if=has_any,
        **common,
    )
    yield own_tool(
        "forget",
        "Delete a memory.",
        partial(_with_viewer, knowledge, _forget),
        {"id": TEXT},
        shown_if=has_any,
        **writing,
    )


def _may_be_misled(run: Run) -> bool:
    """Whether anything but the user's own words has come into the run. Below its first step there is no telling."""
    said = (message for message in run.chat if message.run_id == run.id)
    return run.path.count("/") > 1 or any(message.files or message.notes.get("untrusted") for message in said)


async def _with_viewer(knowledge: Knowledge, work: Any, invocation: Invocation, *_: Any) -> str:
    if not (viewer := knowledge.viewer_of(invocation.run)):
        raise ToolFailed("There is no memory here.")
    try:
        return str(await work(knowledge, viewer, invocation.arguments))
    except (ValidationError, NarthexError) as error:
        raise ToolFailed(describe(error.errors()) if isinstance(error, ValidationError) else str(error)) from None


async def _remember(knowledge: Knowledge, viewer: Viewer, arguments: Json) -> str:
    note = Note.model_validate({key: value for key, value in arguments.items() if key in NOTE})
    memory, before = await knowledge.memories.remember(viewer, note)
    changed = " A secret or a number was left out of it." * (memory.text != note.text and "[removed]" in memory.text)
    return f"Remembered as {memory.id}.{changed}" + (f" It replaces {before.id}." if before else "")


async def _recall(knowledge: Knowledge, viewer: Viewer, arguments: Json) -> str:
    recalling, sought = knowledge.recalling, arguments["text"]
    match arguments.get("view"):
        case "causal":
            return dumps(await knowledge.causal(viewer, sought, FOUND))
        case "entity":
            return dumps(await knowledge.entity(viewer, sought, FOUND))
        case "temporal":
            items = await recalling.temporal(viewer.holders, FOUND)
        case _:
            items = await recalling.semantic([*viewer.holders, viewer.holder("lessons")], sought, FOUND)
    return "\n".join(map(line_of, items)) or "Nothing is remembered of that."


async def _forget(knowledge: Knowledge, viewer: Viewer, arguments: Json) -> str:
    holders = *viewer.holders, viewer.holder("lessons")
    memory = await knowledge.memories.get(arguments["id"], lambda memory: memory.holder in holders)
    await knowledge.memories.forget(viewer.check(memory))
    return "Forgotten."
