"""What git would pass over."""

import os
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

Ignores = Sequence[tuple[str, GitIgnoreSpec]]
"""Each with its folder, the outermost first."""


def ignores_in(place: Path, read: Callable[[Path], bytes] = Path.read_bytes) -> Ignores:
    with suppress(OSError, ValueError):
        lines = read(place / ".gitignore").decode("utf-8-sig").splitlines()
        return [(f"{place}/", GitIgnoreSpec.from_lines(lines))]
    return []


def is_ignored(path: str, is_folder: bool, ignores: Ignores) -> bool:
    verdicts = (spec.check_file(path.removeprefix(base) + "/" * is_folder).include for base, spec in ignores[::-1])
    return path.endswith("/.git") or next((verdict for verdict in verdicts if verdict is not None), False)


def unignored(root: Path, never: Container[str]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each file, with its path from the root. No link is followed, and no hidden folder entered."""
    due: list[tuple[Path, Ignores]] = [(root, [])]
    for place, above in due:
        ignores = [*above, *ignores_in(place)]
        with suppress(OSError), os.scandir(place) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if is_ignored(entry.path, is_folder := entry.is_dir(follow_symlinks=False), ignores):
                    continue
                if is_folder and entry.name[0] != "." and entry.name not in never:
                    due.append((Path(entry.path), ignores))
                elif entry.is_file(follow_symlinks=False):
                    yield entry.path.removeprefix(f"{root}/"), entry
