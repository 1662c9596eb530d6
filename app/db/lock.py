"""One process at a time has a database."""

import fcntl
from pathlib import Path
from typing import TextIO

from app.core.errors import ConfigError


class InUse(ConfigError):
    pass


def lock(path: Path) -> TextIO:
    """It is held until the file is closed."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        file = path.with_name(f"{path.name}.lock").open("w")
    except OSError as error:
        raise ConfigError(f"Can't write {path}: {error.strerror}. Set NARTHEX_DATA_DIR to a writable folder.") from None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise InUse(f"Another Narthex is using {path}. Stop it, or set another NARTHEX_DATA_DIR.") from None
    return file
