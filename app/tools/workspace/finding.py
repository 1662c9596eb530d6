"""Finds files by name and lines by pattern, passing over what git would."""

import re
import time
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import re2
from pathspec import GitIgnoreSpec

from app.knowledge.walking import Ignores, ignores_in, is_ignored
from app.tools.workspace.folder import Folder, Refused

MOST_FOUND = 200
LONGEST_LINE = 300
SECONDS = 10


def search(folder: Folder, start: Path, glob: str, pattern: str) -> str:
    found, deadline = list[str](), time.monotonic() + SECONDS
    start.stat()
    options = re2.Options()  # unlike `re`, it takes little time and memory whatever the pattern
    options.log_errors = False
    try:
        wanted, expression = GitIgnoreSpec.from_lines(_choices(glob)), re2.compile(f"(?m){pattern}".encode(), options)
    except (re2.error, ValueError) as error:
        raise Refused(f"The pattern or the glob is not valid: {error}") from None
    above = [parent for parent in reversed(start.parents) if parent.is_relative_to(folder.root)]
    ignores = [ignore for parent in above for ignore in ignores_in(parent, folder.read)]
    try:
        for path in _walk(folder, start, ignores, deadline) if start.is_dir() else [start]:
            name = str(path.relative_to(folder.root))
            if wanted.match_file(name) or wanted.match_file(path.relative_to(start)):
                lines = _lines(folder, path, expression) if pattern else [""]
                found += (name + line for line in islice(lines, MOST_FOUND + 1))
            if len(found) > MOST_FOUND:
                return "\n".join([*found[:MOST_FOUND], "[There are more. Narrow the search.]"])
    except TimeoutError:
        found.append(f"[The search was stopped after {SECONDS} s. Narrow it.]")
    return "\n".join(found) or "Nothing matches."


def _choices(glob: str) -> list[str]:
    """`*.{py,ts}` is two globs."""
    globs = [glob.removeprefix(".") if glob.startswith("./") else glob or "*"]
    while len(globs) < MOST_FOUND and (braces := re.search(r"\{([^{}]*,[^{}]*)\}", globs[0])):
        globs += [globs[0].replace(braces[0], choice, 1) for choice in braces[1].split(",")]
        del globs[0]
    return globs


def _walk(folder: Folder, place: Path, ignores: Ignores, deadline: float) -> Iterator[Path]:
    ignores = [*ignores, *ignores_in(place, folder.read)]
    for path, is_folder in folder.entries(place):
        if time.monotonic() > deadline:
            raise TimeoutError
        if is_ignored(str(path), is_folder, ignores):
            continue
        with suppress(PermissionError, FileNotFoundError):
            yield from _walk(folder, path, ignores, deadline) if is_folder else [path]


def _lines(folder: Folder, path: Path, expression: Any) -> Iterator[str]:
    try:
        data = folder.read(path)
    except OSError:  # such as a link, which is searched where it leads
        return
    data = b"" if b"\0" in data else data.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
    number, counted, end = 1, 0, -1
    while end + 1 < len(data) and (match := expression.search(data, end + 1)) and (at := match.start()) < len(data):
        number, counted = number + data.count(b"\n", counted, at), at
        start, end = data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at) % (len(data) + 1)
        start = max(start, at - LONGEST_LINE // 2)
        yield f":{number}: {data[start : min(end, start + LONGEST_LINE)].decode(errors='replace')}"
