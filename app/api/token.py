"""The admin's token."""

import secrets
from pathlib import Path
from typing import NamedTuple

from app.core.errors import ConfigError
from app.core.settings import Settings


class Token(NamedTuple):
    value: str
    file: Path | None = None
    fresh: bool = False


def admin_token(settings: Settings) -> Token:
    """The configured token, or else one that is made once and kept where only this user can read it."""
    if settings.token and (configured := settings.token.get_secret_value().strip()):
        return Token(configured)
    file = settings.token_path
    try:
        if file.exists() and (kept := file.read_text().strip()):
            return Token(kept, file)
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)
        file.write_text(made := secrets.token_urlsafe(32))
    except OSError as error:
        raise ConfigError(f"Can't use {file}: {error.strerror}. Set NARTHEX_DATA_DIR to a writable folder.") from None
    return Token(made, file, fresh=True)
