"""The settings and the log of a command that opens the operator's folder."""

import logging
import sys
from datetime import UTC, datetime

from dotenv import load_dotenv

from app.core import tracing
from app.core.encoding import dumps
from app.core.errors import ConfigError
from app.core.redaction import Redactor
from app.core.settings import Settings


class _Redacting(logging.Formatter):
    def __init__(self, redact: Redactor) -> None:
        super().__init__()
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        run = f" [run {run_id}]" if (run_id := tracing.current_run.get()) else ""
        return f"{self.formatTime(record)} {record.levelname}{run} {self._said(record)}"

    def _said(self, record: logging.LogRecord) -> str:
        return self._redact(super().format(record))


class _Structured(_Redacting):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": datetime.fromtimestamp(record.created, UTC), "level": record.levelname, "logger": record.name}
        line |= {
            "message": self._said(record),
            "run_id": tracing.current_run.get(),
            "traceparent": tracing.traceparent(),
        }
        return dumps({key: value for key, value in (line | getattr(record, "fields", {})).items() if value is not None})


def prepare(level: int) -> tuple[Settings, Redactor]:
    try:
        # Into the environment, since that is where the providers' SDKs look for their keys.
        load_dotenv(Settings.load().config_dir / ".env", encoding="utf-8-sig")
    except PermissionError:  # as in a container, which is given the same values by compose
        print("narthex: this user may not read .env, so it is passed over.", file=sys.stderr)
    except (OSError, ValueError) as error:
        raise ConfigError(f".env can't be read as text in UTF-8: {error}") from None
    redact, handler = Redactor(), logging.StreamHandler()
    structured = (settings := Settings.load()).log_format == "json"
    handler.setFormatter((_Structured if structured else _Redacting)(redact))
    logging.getLogger("narthex.runs").setLevel(level if structured else logging.WARNING)
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler])
    logging.getLogger("app").setLevel(level)
    logging.captureWarnings(True)
    return settings, redact
