"""An example MCP server. Its notes last as long as its process."""

from mcp.server import MCPServer
from mcp_types import ToolAnnotations

READ_ONLY = ToolAnnotations(read_only_hint=True)

server = MCPServer("example", log_level="WARNING")
notes: list[str] = []


@server.tool(annotations=READ_ONLY)
def add(a: float, b: float) -> str:
    """Add two numbers."""
    return f"{a + b:.15g}"


@server.tool(annotations=READ_ONLY)
def list_notes() -> str:
    """List the saved notes."""
    return "\n".join(notes) or "There are no notes."


@server.tool()
def save_note(text: str) -> str:
    """Save a note."""
    notes.append(text)
    return f"Saved note {len(notes)}."
