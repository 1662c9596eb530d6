"""A folder that paths can't lead out of. Its methods block."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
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
    settled: Mapping[Path, Path] = field(default_factory=dict)
    """Names that are to lead where they did, whatever a running command has made of them."""

    def locate(self, name: str | Path) -> Path:
        """Where the name really leads."""
        if "\0" in str(name):
            raise Refused("A path can't hold a NUL")
        real = self._real(self.root / name)
        if not real.is_relative_to(self.root):
            raise Refused(f"{name} is outside {self.root}")
        if is_under(real, hidden := self._with_targets(self.hidden)) or is_under(self.root / name, hidden):
            raise Refused(f"{name} is the gateway's own, and out of reach")
        return real

    def guards(self, real: Path) -> bool:
        in_git = any(part.casefold() == ".git" for part in real.relative_to(self.root).parts)
        return in_git or is_under(real, self._with_targets(self.guarded))

    def _with_targets(self, names: Sequence[Path]) -> list[Path]:
        return [*names, *map(self._real, names)]

    def _real(self, path: Path) -> Path:
        return self.settled.get(path) or real_path(path)

    def read(self, real: Path) -> bytes:
        with self._parent_of(real) as parent:
            # Without O_NONBLOCK, opening a pipe would wait for ever.
            descriptor = os.open(real.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        with os.fdopen(descriptor, "rb") as file:
            about = os.fstat(descriptor)
            if not stat.S_ISREG(about.st_mode) or about.st_size > LARGEST:
                raise Refused(f"{real.name} is not an ordinary file of up to {LARGEST // 2**20} MB")
            return file.read(LARGEST)

    def read_text(self, real: Path, encoding: str = "utf-8-sig") -> str:
        try:
            return self.read(real).decode(encoding)
        except UnicodeDecodeError:
            raise Refused(f"{real.relative_to(self.root)} is not text in UTF-8") from None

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

    def overwrite(self, real: Path, data: bytes) -> None:
        """For a file that must stay the same file, as it has something mounted over it."""
        with self._parent_of(real, create=True) as parent:
            descriptor = os.open(
                real.name, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=parent
            )
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.truncate()

    def entries(self, real: Path) -> list[tuple[Path, bool]]:
        """What is in a folder, and whether each is a folder itself."""
        with self._parent_of(real / "entry") as descriptor, os.scandir(descriptor) as found:
            listed = sorted((real / entry.name, entry.is_dir(follow_symlinks=False)) for entry in found)
        near = [path for path in self._with_targets(self.hidden) if is_under(path.parent, [real])]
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


def real_path(path: Path) -> Path:
    """Unlike `Path.resolve`, it takes a loop of links for a file that is missing."""
    return Path(os.path.realpath(path))


def is_under(path: Path, folders: Sequence[Path]) -> bool:
    """Whatever the case of the letters, since some file systems ignore it."""
    spelt = f"{path}/".casefold()
    return any(spelt.startswith(f"{folder}/".casefold()) for folder in folders)
