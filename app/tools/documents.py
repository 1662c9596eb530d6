"""The tools that search the documents and that speak."""

from dataclasses import replace
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_ai import BinaryContent, ToolFailed

from app.core.encoding import dumps
from app.core.errors import NotFound, Unavailable, describe
from app.knowledge.documents.document import Query
from app.knowledge.documents.documents import Documents
from app.knowledge.reading.kinds import Kind
from app.knowledge.voice import Voice
from app.tools.own import TEXT, own_tool, text
from app.tools.tool import OWN_PREFIX, Invocation, Tool

SEARCH = f"{OWN_PREFIX}_search_documents"
ABOUT = (
    "Search the user's documents and this chat's attachments. Use it for any question that they might answer. "
    "Cite each passage that you use by its `source`, in square brackets."
)
PARAMETERS = {
    "text": text("A question, or the words that the passage would use."),
    "kind": {"enum": list(get_args(Kind)), "default": None},
    "collections": {"type": "array", "items": TEXT, "default": None, "description": "All, if left out."},
    "limit": {"type": "integer", "minimum": 1, "maximum": 50, "default": 5},
}


def search_tool(documents: Documents) -> Tool:
    """A flow may give it any field of a query."""

    async def search(invocation: Invocation, *_: Any) -> str:
        try:
            query = Query.model_validate(invocation.arguments)
            hits = await documents.search(invocation.run.owner, query, invocation.run.chat_id)
        except (ValidationError, NotFound, Unavailable) as error:
            raise ToolFailed(describe(error.errors()) if isinstance(error, ValidationError) else str(error)) from None
        return dumps([{"source": hit.source, "text": hit.text} for hit in hits])

    tool = own_tool("search_documents", ABOUT, search, PARAMETERS, read_only=True, on_request=True)
    if not documents.exist:
        return tool
    return replace(
        tool,
        on_request=False,
        capabilities=("documents",),
        shown_if=lambda run: bool(documents.collections(run.owner, run.chat_id)),
    )


def speech_tool(voice: Voice) -> Tool:
    async def speak(_invocation: Invocation, said: str) -> list[str | BinaryContent]:
        return [said, await voice.speak(said)]

    return own_tool("speak", "Give a text with its sound.", speak, {"text": TEXT}, read_only=True, on_request=True)
