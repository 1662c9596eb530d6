"""An MCP server whose one tool asks for a form with each kind of field, and gives back the answer."""

import json

import mcp_types as mcp
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

FIELDS = {
    "city": {"type": "string", "title": "City", "description": "Where to stay."},
    "nights": {"type": "integer", "title": "Nights", "minimum": 1},
    "room": {
        "type": "string",
        "title": "Room",
        "oneOf": [{"const": "s", "title": "Single room"}, {"const": "d", "title": "Double room"}],
    },
    "breakfast": {"type": "boolean", "title": "Breakfast"},
    "extras": {"type": "array", "title": "Extras", "items": {"type": "string", "enum": ["cot", "parking"]}},
    "email": {"type": "string", "title": "Email", "format": "email"},
}
FORM = {"type": "object", "properties": FIELDS, "required": ["city", "nights"]}

server = MCPServer("form", log_level="ERROR")


@server.tool(annotations=mcp.ToolAnnotations(read_only_hint=True))
async def book(ctx: Context) -> str | mcp.InputRequiredResult:
    if ctx.input_responses:
        return json.dumps(ctx.input_responses["stay"].content)
    params = mcp.ElicitRequestFormParams(message="Which stay should be booked?", requested_schema=FORM)
    return mcp.InputRequiredResult(input_requests={"stay": mcp.ElicitRequest(params=params)})


server.run()
