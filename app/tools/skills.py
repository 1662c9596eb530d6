"""Skills: folders with a `SKILL.md`. A model is told what each is for, and reads one when it needs it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, Field, ValidationError

from app.core.errors import describe
from app.core.globs import matches
from app.core.spec import Texts
from app.tools.own import own_tool, text
from app.tools.tool import Invocation, Tool
from app.tools.workspace.files import off_loop, show
from app.tools.workspace.folder import Folder, real_path
from app.tools.workspace.notes import read_note

FILE = "SKILL.md"
FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)(.*)", re.DOTALL)


class Metadata(BaseModel):
    group: Texts = []


class FrontMatter(BaseModel, str_strip_whitespace=True, coerce_numbers_to_str=True):
    name: str = Field(max_length=64, pattern=r"^[\w .-]+$")
    description: str = Field(min_length=1)
    metadata: Metadata | None = None


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    groups: Sequence[str]
    folder: Folder
    by_default: bool


def find(
    libraries: Mapping[Path, bool], hidden: Sequence[Path], confined: Mapping[Path, Path]
) -> tuple[dict[str, Skill], dict[Path, str]]:
    """The skills by name, and the reason for each that is broken. A later library's skill replaces an earlier one's.

    With each library comes whether an agent has its skills without choosing them. The links of a `confined` one
    must not lead out of the folder given for it.
    """
    skills, broken = {}, {}
    for library, by_default in libraries.items():
        files = {file for depth in range(3) for file in library.glob("*/" * depth + FILE)}
        for file in sorted(files):
            if any(outer / FILE in files for outer in file.parents[1:]):  # it is one of that skill's own files
                continue
            try:
                if not (real := real_path(file.parent)).is_relative_to(confined.get(library, "/")):
                    raise ValueError("it is a link that leads out of the workspace")
                skill = _read(Folder(real, hidden), file.relative_to(library).parts[:-2], by_default)
                skills[skill.name] = skill
            except Exception as error:  # PyYAML raises all kinds
                broken[file] = str(error) if isinstance(error, OSError | ValueError) else repr(error)
    return skills, broken


def _read(folder: Folder, groups: Sequence[str], by_default: bool) -> Skill:
    try:
        written = yaml.safe_load(_split(folder)[0])
        front = FrontMatter.model_validate({"name": folder.root.name} | (written if isinstance(written, dict) else {}))
    except yaml.YAMLError as error:
        problem = getattr(error, "problem", error)
        raise ValueError(f"its front matter is not YAML: {problem}. Put a text that has ': ' in quotes") from None
    except ValidationError as error:
        raise ValueError(describe(error.errors())) from None
    groups = [*groups, *(front.metadata.group if front.metadata else ())]
    return Skill(front.name, " ".join(front.description.split())[:1024], groups, folder, by_default)


def _split(folder: Folder) -> tuple[str, str]:
    if not (parts := FRONT_MATTER.fullmatch(read_note(folder, FILE))):
        raise ValueError("it must begin with a name and a description, between two lines of ---")
    return parts[1], parts[2].strip()


def choose(skills: Mapping[str, Skill], globs: Sequence[str] | None) -> dict[str, Skill]:
    return {
        name: skill
        for name, skill in skills.items()
        if (skill.by_default if globs is None else matches([name, *skill.groups], globs))
    }


def menu(skills: Mapping[str, Skill]) -> str | None:
    lines = [f"- {name}: {skill.description}" for name, skill in skills.items()]
    heading = "When a task fits one of these skills, load it with narthex_load_skill first, and follow it:"
    return "\n".join([heading, *lines]) if lines else None


def loader(skills: Mapping[str, Skill]) -> Tool:
    async def load(_invocation: Invocation, name: str, file: str) -> Any:
        folder = skills[name].folder
        return await (off_loop(show, folder, file) if file else off_loop(_instructions, folder))

    parameters = {
        "name": {"type": "string", "enum": list(skills)},
        "file": text("A file or folder of the skill's, to read in place of its instructions.", default=""),
    }
    return own_tool("load_skill", "Read a skill's instructions.", load, parameters, read_only=True, trusted=True)


def _instructions(folder: Folder) -> str:
    others = [path.name + "/" * is_folder for path, is_folder in folder.entries(folder.root) if path.name != FILE]
    return _split(folder)[1] + f"\n\n[Its folder, {folder.root}, also holds: {', '.join(others)}]" * bool(others)
