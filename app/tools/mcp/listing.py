"""Turns a server's list of tools into ones that a model can be offered."""

import json
from dataclasses import dataclass, field
from typing import Any

from app.core.encoding import Json, dumps
from app.tools.schemas import BadSchema, repair


@dataclass(frozen=True)
class Listed:
    name: str
    description: str
    schema: Json
    read_only: bool
    sent: Json

    @property
    def tags(self) -> tuple[str, ...]:
        """MCP has none of its own, so servers put them in `_meta`, as FastMCP does."""
        found: Any = self.sent.get("_meta")
        for key in ("fastmcp", "_fastmcp", "tags"):
            found = found.get(key, found) if isinstance(found, dict) else found
        return tuple(sorted(map(str, found))) if isinstance(found, list) else ()


@dataclass
class Listing:
    tools: dict[str, Listed] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    prompts: list[Json] = field(default_factory=list)
    resources: list[Json] = field(default_factory=list)
    """The first few, and the first few templates."""

    def encode(self) -> bytes:
        return dumps([[tool.sent for tool in self.tools.values()], self.prompts, self.resources]).encode()

    @classmethod
    def parse(cls, encoded: bytes) -> "Listing":
        tools, prompts, resources = json.loads(encoded)
        listing = cls(prompts=prompts, resources=resources)
        listing.take(tools)
        return listing

    def take(self, page: list[Any]) -> list[Json]:
        """Add a page of tools as the server sent them, and give the usable ones in their repaired form."""
        usable = []
        for sent in page:
            if not isinstance(sent, dict) or not isinstance(name := sent.get("name"), str) or not name:
                self.left_out[str(sent)[:60]] = "it has no name"
                continue
            try:
                schema = repair(sent.get("inputSchema"))
            except BadSchema as error:
                self.left_out[name] = str(error)
                continue
            hints = sent.get("annotations")
            read_only = isinstance(hints, dict) and hints.get("readOnlyHint") is True
            description = str(sent.get("description") or sent.get("title") or "")
            self.tools[name] = Listed(name, description, schema, read_only, sent)
            usable.append({"name": name, "inputSchema": schema})
        return usable
