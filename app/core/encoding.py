"""JSON, hashes and ids, as they are stored and sent."""

import hashlib
import json
import os
import re
import time
from typing import Any

from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

Json = dict[str, Any]

SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]\w\w")
ESCAPE = re.compile(rb"(?P<whole>\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|" + SURROGATE.pattern)


def dumps(value: Any) -> str:
    try:
        return to_json(value, bytes_mode="base64", inf_nan_mode="null").decode()
    except PydanticSerializationError:
        return well_formed(json.dumps(value, ensure_ascii=False, default=to_jsonable_python))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)


def plain(value: Any) -> Any:
    """`value` as it will be after it has been stored and read back."""
    return json.loads(dumps(value))


def well_formed(text: str) -> str:
    """Join surrogate pairs and replace lone ones, which JSON can carry but UTF-8 can't."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def well_formed_json(encoded: bytes) -> bytes:
    """Replace the escapes of lone surrogates."""
    return ESCAPE.sub(lambda match: match["whole"] or rb"\ufffd", encoded) if SURROGATE.search(encoded) else encoded


def digest(*values: Any) -> str:
    """A hash that ignores the order of keys."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=dumps).encode()).hexdigest()[:32]


def new_id() -> str:
    """An unguessable id that sorts by time, so that indexes grow at one end."""
    return f"{time.time_ns() // 1000:013x}{os.urandom(10).hex()[1:]}"
