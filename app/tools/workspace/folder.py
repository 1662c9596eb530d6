"""A folder that paths can't lead out of. Its methods block."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from app.core.encoding import new_id

LARGEST = 20 * 2**20


class Refused(OSError):
    pass


@dataclass(frozen=True)
class Folder:
    root: Path
    hidden: Sequence[Path] = ()
    """What can be neither read nor written."""
    guarded: Sequence[Path] = ()
    """What only a person can allow a write to."""

    def locate(self, name: str | Path) -> Path:
        """Where the name really leads."""
        real = Path(os.path.realpath(self.root / str(name).replace("\0", "")))
        if not real.is_relative_to(self.root):
            raise Refused(f"{name} is outside {self.root}")
        if is_under(real, self.hidden) or is_under(self.root / name, self.hidden):
            raise Refused(f"{name} is the gateway's own, and out of reach")
        return real

    def guards(self, real: Path) -> bool:
        return is_under(real, [Path(os.path.realpath(path)) for path in self.guarded])

    def read(self, real: Path) -> bytes:
        with self._parent_of(real) as parent:
            # Without O_NONBLOCK, opening a pipe would wait for ever.
            descriptor = os.open(real.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        with os.fdopen(descriptor, "rb") as file:
            about = os.fstat(descriptor)
            if not stat.S_ISREG(about.st_mode) or about.st_size > LARGEST:
                raise Refused(f"{real.name} is not an ordinary file of up to {LARGEST // 2**20} MB")
            return file.read(LARGEST)

    def write(self, real: Path, data: bytes) -> None:
        """Whole or not at all."""
        draft = f".narthex-{new_id()}"
        with self._parent_of(real, create=True) as parent:
            try:
                with os.fdopen(
                    os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=parent), "wb"
                ) as file:
                    with suppress(FileNotFoundError, PermissionError):
                        old = os.stat(real.name, dir_fd=parent, follow_symlinks=False)
                        os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode) & 0o777)
                        os.fchown(file.fileno(), old.st_uid, old.st_gid)
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(draft, real.name, src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=parent)

    def entries(self, real: Path) -> list[tuple[Path, bool]]:
        """What is in a folder, and whether each is a folder itself."""
        with self._parent_of(real / "entry") as descriptor, os.scandir(descriptor) as found:
            listed = sorted((real / entry.name, entry.is_dir(follow_symlinks=False)) for entry in found)
        near = [path for path in self.hidden if is_under(path.parent, [real])]
        return [entry for entry in listed if not is_under(entry[0], near)]

    @contextmanager
    def _parent_of(self, real: Path, *, create: bool = False) -> Iterator[int]:
        """Follows no link, since a command that is running may have put one there after the path was checked."""
        if real == self.root:
            raise IsADirectoryError(f"{real} is a folder")
        descriptor = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for part in real.parent.relative_to(self.root).parts:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=descriptor)
                inner = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
                os.close(descriptor)
                descriptor = inner
            yield descriptor
        finally:
            os.close(descriptor)


def is_under(path: Path, folders: Sequence[Path]) -> bool:
    """Whatever the case of the letters, since some file systems ignore it."""
    spelt = f"{path}/".casefold()
    return any(spelt.startswith(f"{folder}/".casefold()) for folder in folders)
