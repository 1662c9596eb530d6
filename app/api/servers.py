"""/mcp/config, /mcp/tools and /mcp/reload"""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel

from app.api.common import Caller, Limit, Offset, Operator, Page, example, next_offset, page_example
from app.catalog.library import Library
from app.tools.mcp.masking import masked
from app.tools.mcp.server import State
from app.tools.rules import rule_for

router = APIRouter(prefix="/mcp", tags=["mcp"])

SERVER = {"name": "example", "state": "ready", "breaker": "closed", "tools": 3, "config": {"command": "narthex"}}
TOOL = {
    "name": "example_add",
    "server": "example",
    "tool": "add",
    "description": "Add two numbers.",
    "rule": "read_only",
}


class ServerView(BaseModel):
    name: str
    state: State
    breaker: str
    error: str | None
    tools: int
    left_out: dict[str, str]
    config: Any


class ToolView(BaseModel):
    name: str
    server: str
    tool: str
    description: str
    rule: str


class ApiView(BaseModel):
    name: str
    error: str | None
    tools: int
    left_out: dict[str, str]


class Reloaded(BaseModel):
    started: list[str]
    restarted: list[str]
    stopped: list[str]
    servers: list[ServerView]
    apis: list[ApiView]


def _servers(library: Library) -> list[ServerView]:
    return [
        ServerView(
            name=name,
            state=server.state,
            breaker=server.breaker.state,
            error=server.error,
            tools=len(library.pool.by_server[name]),
            left_out=server.listing.left_out,
            config=masked(server.entry.written, library.redact),
        )
        for name, server in library.pool.servers.items()
    ]


@router.get("/config", responses=page_example(SERVER))
async def list_servers(caller: Operator, cursor: Offset = 0, limit: Limit = 1000) -> Page[ServerView]:
    """Each server's state, and its entry with secrets masked."""
    servers = _servers(caller.runtime.library)
    return Page(items=servers[cursor : cursor + limit], next=next_offset(cursor, limit, len(servers)))


@router.get("/tools", responses=page_example(TOOL))
async def list_tools(
    caller: Caller, q: Annotated[str, Query(max_length=2000)] = "", cursor: Offset = 0, limit: Limit = 1000
) -> Page[ToolView]:
    """The tools of the servers and APIs, best first when `q` is given."""
    toolbox = caller.catalog.services.toolbox
    await toolbox.ready()
    listed = {name: tool for source in toolbox.sources.values() for name, tool in source.items()}
    tools = await toolbox.search.rank(q, listed, cursor + limit + 1) if q.strip() else list(listed.values())
    views = [
        ToolView(
            name=tool.name,
            server=tool.server,
            tool=tool.own_name,
            description=tool.definition.description or "",
            rule=rule_for(tool, toolbox.equipment.rules).rule,
        )
        for tool in tools[cursor : cursor + limit]
    ]
    return Page(items=views, next=next_offset(cursor, limit, len(tools)))


@router.post(
    "/reload",
    responses=example({"started": ["example"], "restarted": [], "stopped": [], "servers": [SERVER], "apis": []}),
)
async def reload(caller: Operator) -> Reloaded:
    """Read `mcp.json` and `narthex.yaml` again. If either is faulty the answer is 422, and nothing changes."""
    library = caller.runtime.library
    changes = await caller.runtime.reload(caller.identity)
    await library.pool.settle()
    await library.toolbox.ready()
    apis = [
        ApiView(name=name, error=api.error, tools=len(api.tools), left_out=api.left_out)
        for name, api in library.toolbox.apis.items()
    ]
    return Reloaded(**changes, servers=_servers(library), apis=apis)
