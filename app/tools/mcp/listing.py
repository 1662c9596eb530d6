"""Turns a server's list of tools into ones that a model can be offered."""

from dataclasses import dataclass, field
from typing import Any

from app.core.encoding import Json
from app.tools.schemas import BadSchema, repair


@dataclass(frozen=True)
class Listed:
    name: str
    description: str
    schema: Json
    read_only: bool
    sent: Json


@dataclass
class Listing:
    tools: dict[str, Listed] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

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
