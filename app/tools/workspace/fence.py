"""Keeps a command from what is guarded or hidden in the workspace, by what is mounted over it. It blocks."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from app.core.encoding import dumps
from app.sandbox.jails import Mount
from app.tools.workspace.folder import Folder, real_path


class Fence:
    """Nothing can be mounted over a name that is free or is a link, so a command could take that name.

    While any command runs, an empty file or folder holds each free name. A link is put back afterwards, and is
    meanwhile taken to lead where it did. Both are noted in the `record`, in case the gateway is killed.
    """

    def __init__(self, record: Path | None) -> None:
        self._record = record
        self._lock = threading.Lock()
        self._users = 0
        self._placeholders: list[Path] = []
        self._links: dict[Path, Path] = {}
        self.settled: dict[Path, Path] = {}
        """Where each guarded or hidden name led when the fence went up."""

    def recover(self) -> None:
        with self._lock, suppress(FileNotFoundError, ValueError):
            if self._record and not self._users:
                placeholders, links = json.loads(self._record.read_bytes())
                self._placeholders = [Path(path) for path in placeholders]
                self._links = {Path(link): Path(target) for link, target in links}
                self._restore()

    @contextmanager
    def standing(self) -> Iterator[bool]:
        """Whether any command is running. None begins meanwhile."""
        with self._lock:
            yield self._users > 0

    def put_up(self, folder: Folder) -> list[Mount]:
        """`take_down` must follow, even if this fails."""
        with self._lock:
            self._users += 1
            names = [*folder.guarded, *folder.hidden]
            self.settled.update({name: real_path(name) for name in names if name not in self.settled})
            for link in {step for name in names for step in (name, *name.parents)} - self._links.keys():
                if link.parent.is_relative_to(folder.root) and link.is_symlink():
                    self._links[link] = link.readlink()
            inside = {real for name in names if (real := self.settled[name]).is_relative_to(folder.root)}
            for real in sorted(inside):
                self._hold(real)
            if self._record:
                self._record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._record.write_text(dumps([self._placeholders, list(self._links.items())]))
        kept = [real for real in inside if real.exists()]
        # A folder that is a mount can't be moved aside.
        above = {folder.root, *(parent for real in kept for parent in real.parents if folder.root in parent.parents)}
        free = [parent for parent in above if not any(parent.is_relative_to(real) for real in kept)]
        hidden = [Mount(self.settled[name], "none") for name in folder.hidden]
        return [*hidden, *(Mount(real, "read") for real in kept), *(Mount(parent, "write") for parent in free)]

    def _hold(self, real: Path) -> None:
        with suppress(OSError):  # and then no command can create it either
            for path in reversed([path for path in (real, *real.parents) if not path.exists()]):
                if path == real and (path.suffix or path.name == ".env"):
                    path.touch()
                else:
                    path.mkdir()
                self._placeholders.append(path)

    def take_down(self) -> None:
        with self._lock:
            self._users -= 1
            self._restore()

    def _restore(self) -> None:
        for link, target in self._links.items():
            if link.parent.is_dir() and not (link.is_symlink() and link.readlink() == target):
                with suppress(FileNotFoundError):
                    link.rename(link.with_name(f"{link.name}.refused-{os.urandom(4).hex()}"))
                link.symlink_to(target)
        if self._users:
            return
        self._links.clear()
        self.settled.clear()
        while self._placeholders:
            _remove_if_empty(self._placeholders.pop())
        if self._record:
            self._record.unlink(missing_ok=True)


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            path.rmdir()
        elif not path.stat().st_size:
            path.unlink()
