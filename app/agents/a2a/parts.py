"""A2A's parts, to and from texts, files and data."""

from contextlib import suppress
from typing import Any

from a2a.types import Part
from google.protobuf.json_format import MessageToDict, ParseDict
from pydantic_ai import BinaryContent, DocumentUrl
from pydantic_ai.messages import FileUrl
from pydantic_core import from_json

from app.core.encoding import dumps, plain, well_formed

UNTYPED, JSON = "application/octet-stream", "application/json"
DEEPEST = 24
EXACT = 2**53


def to_part(item: Any) -> Part:
    match item:
        case str():
            return Part(text=well_formed(item))
        case BinaryContent():
            return Part(raw=item.data, media_type=item.media_type, filename=item.identifier)
        case FileUrl():
            return Part(url=item.url, media_type=item.media_type, filename=item.identifier)
    data = plain(item)
    return ParseDict({"data": data}, Part()) if _fits(data, DEEPEST) else Part(text=dumps(data), media_type=JSON)


def _fits(value: Any, depth: int) -> bool:
    """Protobuf rounds long integers, and can't read back what is nested deeply."""
    if isinstance(value, dict | list):
        return depth > 0 and all(
            _fits(item, depth - 1) for item in (value.values() if isinstance(value, dict) else value)
        )
    return not isinstance(value, int) or abs(value) <= EXACT


def from_part(part: Part) -> Any:
    about: Any = {"media_type": part.media_type or UNTYPED, "identifier": part.filename or None}
    match part.WhichOneof("content"):
        case "raw":
            return BinaryContent(part.raw, **about)
        case "url":
            return DocumentUrl(part.url, **about)
        case "data":
            return _whole_numbers(MessageToDict(part.data))
    with suppress(ValueError):
        return from_json(part.text) if part.media_type == JSON else part.text
    return part.text


def _whole_numbers(value: Any) -> Any:
    """Protobuf holds every number as a float, and a tool that wants 2 may refuse 2.0."""
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= EXACT else value
