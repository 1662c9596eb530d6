"""The text of a file, as it comes out and as it is kept."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pydantic_core import from_json

ORIGINAL, PASSAGES, HINTS = "original", "passages.jsonl", "hints.json"


class Piece(NamedTuple):
    """A page, a slide, a sheet, a picture or a stretch of speech."""

    text: str
    place: str = ""
    """As it is cited."""
    page: int | None = None
    picture: str | None = None
    """A file in the document's folder."""


class Passage(NamedTuple):
    number: int
    section: int
    """The number of the first passage of its section, which is a few neighbours in one piece."""
    text: str
    terms: str
    place: str
    page: int | None
    picture: str | None


def passages_in(folder: Path) -> Iterator[Passage]:
    with (folder / PASSAGES).open("rb") as lines:
        yield from (Passage(*from_json(line)) for line in lines)


def hints_in(folder: Path) -> dict[str, list[str]]:
    """Other wordings under which a section is found, by its number."""
    return dict(from_json((folder / HINTS).read_bytes())) if (folder / HINTS).exists() else {}


def clock(seconds: float) -> str:
    return f"at {int(seconds) // 60}:{int(seconds) % 60:02}"
