"""MCP, on the handshake revisions and 2026-07-28."""
