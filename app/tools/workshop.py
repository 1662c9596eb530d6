"""Where a plugin's tools can work."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from app.tools.workspace.files import Files

if TYPE_CHECKING:
    from app.tools.commands import Commands


@dataclass(frozen=True)
class Workshop:
    files: Files | None
    commands: "Commands | None"
