"""What the workspace tells every agent."""

import logging

from app.tools.workspace.folder import Folder

logger = logging.getLogger(__name__)

NOTES = ("AGENTS.md", "MEMORY.md")
LONGEST = 32_000


def notes_in(workspace: Folder) -> str:
    sections = [f"The workspace is the folder {workspace.root}."]
    for name in NOTES:
        try:
            text = read_note(workspace, name)
        except (OSError, ValueError) as error:
            logger.warning("The workspace's %s is left out: %s", name, error)
        else:
            rest = "\n[The file goes on.]" * (len(text) > LONGEST)
            sections += [f"From its {name}:\n\n{text[:LONGEST]}{rest}"] if text else []
    return "\n\n".join(sections)


def read_note(workspace: Folder, name: str) -> str:
    try:
        return workspace.read(workspace.locate(name)).decode("utf-8-sig").replace("\r\n", "\n").strip()
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        raise ValueError("it is not in UTF-8") from None
