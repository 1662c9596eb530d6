"""Keeps a command from what is hidden or guarded in the workspace, by what is mounted over it."""

import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from app.sandbox.jails import Mount
from app.tools.workspace.folder import Folder


class Fence:
    """Nothing can be mounted over a name that is free or is a link, so a command could take that name.

    While any command runs, an empty file or folder holds each free name. A link is put back afterwards.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._placeholders: list[Path] = []
        self._links: dict[Path, Path] = {}

    def put_up(self, folder: Folder) -> list[Mount]:
        """`take_down` must follow, even if this fails."""
        with self._lock:
            self._users += 1
            return [Mount(folder.root, "write"), *self._mounts(folder)]

    def _mounts(self, folder: Folder) -> Iterator[Mount]:
        for path in (*folder.guarded, *folder.hidden):
            for step in (path, *path.parents):
                if step.parent.is_relative_to(folder.root) and step.is_symlink():
                    self._links.setdefault(step, step.readlink())
            if not (real := Path(os.path.realpath(path))).is_relative_to(folder.root):
                continue
            self._hold(real)
            if real.exists():
                # A folder that is a mount can't be moved aside.
                yield from (Mount(parent, "write") for parent in real.parents if parent.is_relative_to(folder.root))
                yield Mount(real, "none" if path in folder.hidden else "read")

    def _hold(self, real: Path) -> None:
        with suppress(PermissionError):  # and then no command can create it either
            for path in reversed([path for path in (real, *real.parents) if not path.exists()]):
                if path == real and (path.suffix or path.name.startswith(".")):
                    path.touch()
                else:
                    path.mkdir()
                self._placeholders.append(path)

    def take_down(self) -> None:
        with self._lock:
            self._users -= 1
            for link, target in self._links.items():
                if not link.is_symlink() or link.readlink() != target:
                    with suppress(FileNotFoundError):
                        link.rename(link.with_name(f"{link.name}.refused-{os.urandom(4).hex()}"))
                    link.symlink_to(target)
            if not self._users:
                self._links.clear()
                while self._placeholders:
                    _remove_if_empty(self._placeholders.pop())


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            path.rmdir()
        elif not path.stat().st_size:
            path.unlink()
