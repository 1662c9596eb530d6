"""A step's output is JSON, in which pydantic-ai's file types can stand alone or in a list."""

from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_ai.messages import BinaryContent, FileUrl, MultiModalContent

from app.core.encoding import as_text

FILE: TypeAdapter[MultiModalContent] = TypeAdapter(MultiModalContent)


def parts_of(output: Any) -> list[Any]:
    """Its texts, files and data. A list with no file in it is one piece of data."""
    parts = [_revive(item) for item in (output if isinstance(output, list) else [output])]
    return parts if any(isinstance(part, BinaryContent | FileUrl) for part in parts) else [output]


def _revive(item: Any) -> Any:
    if isinstance(item, dict) and item.keys() >= {"kind", "media_type", "identifier"}:
        with suppress(ValidationError):
            return FILE.validate_python(item)
    return item


def caption(part: Any) -> str:
    if isinstance(part, FileUrl):
        return part.url
    return f"[{part.identifier}, {part.media_type}]" if isinstance(part, BinaryContent) else as_text(part)


def text_of(output: Any) -> str:
    """The output as the chat shows it."""
    return "\n".join(map(caption, parts_of(output)))


def readable(data: bytes, media_type: str) -> str | BinaryContent:
    """What a model can be given of a file that a tool returned."""
    if media_type.startswith("text/"):
        return data.decode(errors="replace")
    file = BinaryContent(data, media_type=media_type)
    return file if file.is_image or file.is_audio or file.is_document else f"[{len(data)} bytes of {media_type}]"
