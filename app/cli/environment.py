"""The settings and the log of a command that opens the operator's folder."""

import logging
import sys

from dotenv import load_dotenv

from app.core.errors import ConfigError
from app.core.redaction import Redactor
from app.core.settings import Settings


class _Redacting(logging.Formatter):
    def __init__(self, redact: Redactor) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        return self._redact(super().format(record))


def prepare(level: int) -> tuple[Settings, Redactor]:
    try:
        # Into the environment, since that is where the providers' SDKs look for their keys.
        load_dotenv(Settings.load().config_dir / ".env", encoding="utf-8-sig")
    except PermissionError:  # as in a container, which is given the same values by compose
        print("narthex: this user may not read .env, so it is passed over.", file=sys.stderr)
    except (OSError, ValueError) as error:
        raise ConfigError(f".env can't be read as text in UTF-8: {error}") from None
    redact, handler = Redactor(), logging.StreamHandler()
    handler.setFormatter(_Redacting(redact))
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler])
    logging.getLogger("app").setLevel(level)
    logging.captureWarnings(True)
    return Settings.load(), redact
