"""A2A's parts, to and from texts, files and data."""

from typing import Any

from a2a.types import Part
from google.protobuf.json_format import MessageToDict, ParseDict
from pydantic_ai import BinaryContent, DocumentUrl
from pydantic_ai.messages import FileUrl

from app.core.encoding import plain, well_formed

UNTYPED = "application/octet-stream"


def to_part(item: Any) -> Part:
    match item:
        case str():
            return Part(text=well_formed(item))
        case BinaryContent():
            return Part(raw=item.data, media_type=item.media_type, filename=item.identifier)
        case FileUrl():
            return Part(url=item.url, media_type=item.media_type, filename=item.identifier)
    return ParseDict({"data": plain(item)}, Part(), max_recursion_depth=1000)


def from_part(part: Part) -> Any:
    about: Any = {"media_type": part.media_type or UNTYPED, "identifier": part.filename or None}
    match part.WhichOneof("content"):
        case "raw":
            return BinaryContent(part.raw, **about)
        case "url":
            return DocumentUrl(part.url, **about)
        case "data":
            return _whole_numbers(MessageToDict(part.data))
    return part.text


def _whole_numbers(value: Any) -> Any:
    """Protobuf holds every number as a float, and a tool that wants 2 may refuse 2.0."""
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value
