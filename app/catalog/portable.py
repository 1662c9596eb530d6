"""An entry of `mcp.json` as replicas compare it."""

from dataclasses import dataclass

from app.core.encoding import digest
from app.tools.mcp.config import Entry


@dataclass(frozen=True)
class Portable(Entry):
    """What one replica asks, another may run, and their folders and variables need not be the same."""

    @property
    def fingerprint(self) -> str:
        return digest(self.written, self.error)
