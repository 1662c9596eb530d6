"""An MCP server on the official SDK: `sdk_server.py http|handshake|resumable|sse PORT`.

`handshake` is streamable HTTP without the 2026-07-28 revision, and `resumable` adds event ids to that.
While a file `status` exists, its number is the
HTTP status of the next tool call.
"""

import sys
from pathlib import Path
from uuid import uuid4

import anyio
import mcp_types as mcp
import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.streamable_http import EventStore
from starlette.requests import Request
from starlette.responses import Response

server = MCPServer("sdk", log_level="ERROR")


def note(line):
    with Path("effects").open("a") as file:
        file.write(f"{line}\n")


@server.tool()
async def allowed(line: str, seconds: float = 0) -> str:
    note(line)
    await anyio.sleep(seconds)
    return f"did {line}"


@server.tool()
async def huge() -> str:
    return "x" * 5_000_000


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "new", name="grown")
    await (ctx.notify_tools_changed() if ctx.protocol_version >= "2026" else ctx.session.send_tool_list_changed())
    return "grew"


@server.tool()
async def book(line: str, ctx: Context) -> str | mcp.InputRequiredResult:
    if not ctx.input_responses:
        note(f"{line} asked")
        form = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
        question = mcp.ElicitRequest(params=mcp.ElicitRequestFormParams(message="Which city?", requested_schema=form))
        return mcp.InputRequiredResult(input_requests={"where": question}, request_state="seat 7")
    note(line)
    return f"{ctx.request_state} to {ctx.input_responses['where'].content['city']}"


class Forgetful(EventStore):
    async def store_event(self, stream_id, message):
        return uuid4().hex

    async def replay_events_after(self, last_event_id, send_callback):
        return None


def guarded(app, kind):
    async def serve(scope, receive, send):
        if scope["type"] == "http":
            headers, status = Request(scope).headers, None
            if headers.get("authorization") != "Bearer upstream-secret":
                status = 401
            elif kind in ("handshake", "resumable") and headers.get("mcp-protocol-version", "") >= "2026":
                status = 400
            elif scope["method"] == "POST" and (planned := Path("status")).exists():
                status = int(planned.read_text())
                planned.unlink()
            if status:
                return await Response(status_code=status)(scope, receive, send)
        return await app(scope, receive, send)

    return serve


kind = sys.argv[1]
events = Forgetful() if kind == "resumable" else None
app = server.sse_app(sse_path="/mcp") if kind == "sse" else server.streamable_http_app(event_store=events)
uvicorn.run(guarded(app, kind), port=int(sys.argv[2]), log_level="error")
