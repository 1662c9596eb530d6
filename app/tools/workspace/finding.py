"""Finds files by name and lines by pattern, passing over what git would."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import regex
from pathspec import GitIgnoreSpec

from app.tools.workspace.folder import Folder, Refused

MOST_FOUND = 200
LONGEST_LINE = 300
SECONDS = 10

Ignores = Sequence[tuple[Path, GitIgnoreSpec]]


def search(folder: Folder, start: Path, glob: str, pattern: str) -> str:
    found, deadline = list[str](), time.monotonic() + SECONDS
    try:
        wanted, expression = GitIgnoreSpec.from_lines([glob or "*"]), regex.compile(pattern, regex.MULTILINE)
    except (regex.error, ValueError) as error:
        raise Refused(f"The pattern or the glob is not valid: {error}") from None
    above = [parent for parent in reversed(start.parents) if parent.is_relative_to(folder.root)]
    ignores = [ignore for parent in above for ignore in _ignores_in(folder, parent)]
    try:
        for path in _walk(folder, start, ignores, deadline) if start.is_dir() else [start]:
            if wanted.match_file(name := str(path.relative_to(folder.root))) or wanted.match_file(
                path.relative_to(start)
            ):
                lines = _lines(folder, path, expression, deadline) if pattern else [""]
                found += (name + line for line in islice(lines, MOST_FOUND + 1))
            if len(found) > MOST_FOUND:
                return "\n".join([*found[:MOST_FOUND], "[There are more. Narrow the search.]"])
    except TimeoutError:
        found.append(f"[The search was stopped after {SECONDS} s. Narrow it.]")
    return "\n".join(found) or "Nothing matches."


def _ignores_in(folder: Folder, place: Path) -> Ignores:
    with suppress(OSError, ValueError):
        return [(place, GitIgnoreSpec.from_lines(folder.read(place / ".gitignore").decode("utf-8-sig").splitlines()))]
    return []


def _walk(folder: Folder, place: Path, ignores: Ignores, deadline: float) -> Iterator[Path]:
    ignores = [*ignores, *_ignores_in(folder, place)]
    for path, is_folder in folder.entries(place):
        if time.monotonic() > deadline:
            raise TimeoutError
        verdicts = (
            spec.check_file(f"{path.relative_to(base)}{'/' * is_folder}").include for base, spec in ignores[::-1]
        )
        if path.name == ".git" or next((verdict for verdict in verdicts if verdict is not None), False):
            continue
        with suppress(PermissionError, FileNotFoundError):
            yield from _walk(folder, path, ignores, deadline) if is_folder else [path]


def _lines(folder: Folder, path: Path, expression: regex.Pattern[str], deadline: float) -> Iterator[str]:
    try:
        data = folder.read(path)
    except OSError:  # such as a link, which is searched where it leads
        return
    text = "" if b"\0" in data else data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    number, counted, end = 1, 0, -1
    for match in expression.finditer(text, concurrent=True, timeout=max(deadline - time.monotonic(), 0.001)):
        if end < (at := match.start()) < len(text):
            number, counted = number + text.count("\n", counted, at), at
            start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at) % (len(text) + 1)
            start = max(start, at - LONGEST_LINE // 2)
            yield f":{number}: {text[start : min(end, start + LONGEST_LINE)]}"
