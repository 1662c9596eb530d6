"""The gateway's own two secrets: the admin's token, and the key that all its hashes and ciphers are made with."""

import hmac
import secrets
from pathlib import Path
from typing import NamedTuple

from pydantic import SecretStr

from app.core.errors import ConfigError
from app.core.settings import Settings


class Kept(NamedTuple):
    value: str
    file: Path | None = None
    fresh: bool = False


def admin_token(settings: Settings) -> Kept:
    return _kept(settings.token, settings.token_path)


def _kept(configured: SecretStr | None, file: Path) -> Kept:
    """The configured value, or else one that is made once and kept where only this user can read it."""
    if configured and (value := configured.get_secret_value().strip()):
        return Kept(value)
    try:
        if file.exists() and (kept := file.read_text().strip()):
            return Kept(kept, file)
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)
        file.write_text(made := secrets.token_urlsafe(32))
    except OSError as error:
        raise ConfigError(f"Can't use {file}: {error.strerror}. Set NARTHEX_DATA_DIR to a writable folder.") from None
    return Kept(made, file, fresh=True)


class Secret:
    def __init__(self, settings: Settings) -> None:
        self.value = _kept(settings.secret_key, settings.secret_path).value
        self._key = self.value.encode()

    def derive(self, purpose: str, text: str = "") -> bytes:
        """32 bytes that tell nothing of the text, or of what is derived for another purpose."""
        return hmac.digest(self._key, f"{purpose}\0{text}".encode(errors="replace"), "sha256")

    def hash(self, purpose: str, text: str = "") -> str:
        return self.derive(purpose, text)[:16].hex()
