"""The tools that /mcp lists: one for each agent, one to collect a result, and the pooled ones."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import mcp_types as mcp
from mcp_types.methods import validate_server_result
from pydantic import BaseModel, Field, ValidationError
from pydantic_ai.messages import BinaryContent, FileUrl

from app.agents.direct import DIRECT
from app.api.common import ClientId
from app.catalog.catalog import Catalog
from app.core.encoding import Json, dumps
from app.core.events import RunFinished
from app.core.outputs import caption, parts_of
from app.flow.schemas import allows
from app.protocols.stream import File
from app.tools.rules import rule_for
from app.tools.tool import OWN_PREFIX, Tool

COLLECT = f"{OWN_PREFIX}_result"


class Ask(BaseModel, extra="forbid"):
    query: str = Field(description="What to ask, with all that the agent needs to know.")
    chat_id: ClientId | None = Field(None, description="Any id. Give the same one again to go on with a conversation.")
    files: list[File] | None = None


class Collect(BaseModel, extra="forbid"):
    run_id: str = Field(max_length=256)
    seconds: float = Field(25, ge=0, le=300, description="How long to wait for a person's decision.")


ASK_SCHEMA = Ask.model_json_schema()
COLLECTING = mcp.Tool(
    name=COLLECT,
    description="Get the result of a call that was waiting for a person. It can't approve anything.",
    input_schema=Collect.model_json_schema(),
    annotations=mcp.ToolAnnotations(read_only_hint=True),
)


def listed(catalog: Catalog) -> Iterator[mcp.Tool]:
    agents = catalog.listed
    for name, about in agents.items():
        takes = catalog.signature_of(name).takes
        form = "" if allows(takes, "string") else f" The query is JSON that fits this schema: {dumps(takes)}"
        yield mcp.Tool(
            name=name, description=f"Ask the agent '{name}'. {about}".strip() + form, input_schema=ASK_SCHEMA
        )
    yield COLLECTING
    for tool in catalog.services.toolbox.pool.tools.values():
        needs_tasks = (tool.sent or {}).get("execution") == {"taskSupport": "required"}
        if tool.name not in agents and not needs_tasks and rule_for(tool, catalog.services.rules).rule != "deny":
            yield _as_sent(tool)


def _as_sent(tool: Tool) -> mcp.Tool:
    """With its own schemas and hints, unless they would make a client refuse the whole list."""
    sent = {key: value for key, value in (tool.sent or {}).items() if key != "execution"} | {"name": tool.name}
    with suppress(ValidationError):
        validate_server_result("tools/list", "2025-11-25", {"tools": [sent]})
        return mcp.Tool.model_validate(sent)
    return mcp.Tool(
        name=tool.name, description=tool.definition.description, input_schema=tool.definition.parameters_json_schema
    )


def failure(text: str, pending: Json | None, tool: Tool | None) -> Json:
    result: Json = {"content": [{"type": "text", "text": text}], "isError": True}
    if pending:
        result["_meta"] = {"narthex/pending": pending}
        if not (tool and "outputSchema" in (tool.sent or {})):  # some clients hold even an error to that schema
            result["structuredContent"] = pending
    return result


def result_of(agent: str, ids: Json, ending: RunFinished) -> Json:
    """`{"result": ...}`, or what `call_directly` gives in its place."""
    if ending.status != "completed":
        return {"failure": ending.error.detail if ending.error else "The run was cancelled."}
    if agent == DIRECT:
        return dict(ending.output)
    parts = parts_of(ending.output)
    output = {} if any(isinstance(part, BinaryContent) for part in parts) else {"output": ending.output}
    return {"result": {"content": [*map(_block, parts)], "structuredContent": {**ids, "status": "completed", **output}}}


def _block(part: Any) -> Json:
    if isinstance(part, FileUrl):
        return {"type": "resource_link", "uri": part.url, "name": part.identifier, "mimeType": part.media_type}
    if not isinstance(part, BinaryContent):
        return {"type": "text", "text": caption(part)}
    if part.is_image or part.is_audio:
        return {"type": "image" if part.is_image else "audio", "data": part.base64, "mimeType": part.media_type}
    file = {"uri": f"{OWN_PREFIX}:{quote(part.identifier)}", "blob": part.base64, "mimeType": part.media_type}
    return {"type": "resource", "resource": file}
