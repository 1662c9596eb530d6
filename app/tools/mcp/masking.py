"""Finds the secrets in a server's entry, to mask them and to keep them out of logs."""

import re
from collections.abc import Iterator
from typing import Any

from app.core.redaction import MASK, SECRET_NAME, Redactor, secrets_in
from app.tools.mcp.config import CREDENTIAL, ServerConfig

TABLES = ("env", "environment", "headers")
# A value after a secret's name, as in a flag, a query, a header or JSON, and any variable that is set in a command.
NAMED_VALUE = re.compile(
    rf"""(?:(?i:{SECRET_NAME.pattern})[\w-]*["']?(?:=|: *| +)|\b[A-Z][A-Z\d_]+=)["']?(?:Bearer |Basic )?([^\s&"']+)"""
)
TOKEN_LIKE = re.compile(r"[\w.+=-]*?(?=[a-zA-Z]*\d)[a-zA-Z\d]{16}[\w.+=-]*")
URL = re.compile(r"https?://[^/\s]+(\S*)")
OPAQUE = re.compile(r"(?<==)[^&]+|(?<=/)(?=[\w=-]*\d)[\w=-]{20,}")


def secrets_of(config: ServerConfig) -> list[str]:
    line = " ".join([*config.args, config.url or ""])
    tokens = filter(TOKEN_LIKE.fullmatch, [*config.env.values(), *config.headers.values()])
    found = [*tokens, *secrets_in(config.env), *secrets_in(config.headers), *_secrets_in_text(line)]
    if config.oauth and config.oauth.client_secret:
        found.append(config.oauth.client_secret)
    return [secret for secret in found if CREDENTIAL not in secret]


def _secrets_in_text(text: str) -> Iterator[str]:
    yield from NAMED_VALUE.findall(text)
    for rest in URL.findall(text):
        yield from OPAQUE.findall(rest)


def masked(value: Any, redact: Redactor, name: str = "") -> Any:
    """An entry as it was written, with its variables unexpanded and every value that might be secret hidden."""
    if isinstance(value, dict):
        return {key: MASK if name in TABLES else masked(item, redact, key) for key, item in value.items()}
    if isinstance(value, list):
        flags = ["", *(item if str(item).startswith("-") and "=" not in str(item) else "" for item in value)]
        return [masked(item, redact, str(flag) or name) for flag, item in zip(flags, value, strict=False)]
    if SECRET_NAME.search(name) or name in (*TABLES, "-e", "--env", "--header", "-H"):
        return MASK
    if not isinstance(value, str):
        return value
    for secret in _secrets_in_text(value):
        value = re.sub(rf"(?<=[=:/ '\"]){re.escape(secret)}", MASK, value)
    return redact(value)
