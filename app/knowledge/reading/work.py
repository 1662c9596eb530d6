"""The jobs of a worker that reads files."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from semantic_text_splitter import TextSplitter

from app.core.encoding import dumps
from app.knowledge.reading.extraction import extract
from app.knowledge.reading.images import thumbnail
from app.knowledge.reading.kinds import Unreadable, kind_of
from app.knowledge.reading.ocr import NoOcr
from app.knowledge.reading.pieces import ORIGINAL, PASSAGES, Passage, Piece, clock
from app.knowledge.words import prose_terms
from app.knowledge.working import serve

MOST_CHARACTERS = 50_000_000
IN_A_SECTION = 4


def read(folder: str, media_type: str, told: list[Any], characters: int, languages: str) -> int:
    """Write the passages of the file, and of what a model has `told` of it. Gives their number."""
    pieces = [Piece(*piece) for piece in told]
    try:
        if kind_of(media_type) in ("text", "image"):
            pieces += extract(Path(folder, ORIGINAL), media_type, languages)
    except NoOcr:
        if not pieces:
            raise
    if sum(len(piece.text) for piece in pieces) > MOST_CHARACTERS:
        raise Unreadable(f"it has over {MOST_CHARACTERS:,} characters")
    with Path(folder, PASSAGES).open("w", encoding="utf-8") as file:
        count = sum(bool(file.write(f"{dumps(passage)}\n")) for passage in _split(pieces, characters))
        file.flush()
        os.fsync(file.fileno())
    return count


def _split(pieces: Sequence[Piece], characters: int) -> Iterator[Passage]:
    """Nothing is trimmed, so a piece's passages add up to it."""
    sections, passages = (TextSplitter(size, trim=False) for size in (characters * IN_A_SECTION, characters))
    number = 0
    for piece in (piece for piece in pieces if piece.text.strip()):
        for section in sections.chunks(piece.text):
            first = number
            for text in passages.chunks(section):
                picture = None if number > first else piece.picture
                yield Passage(number, first, text, " ".join(prose_terms(text)), piece.place, piece.page, picture)
                number += 1


def shrink(folder: str, name: str) -> None:
    Path(folder, name).write_bytes(thumbnail(Path(folder, ORIGINAL).read_bytes()))


@cache
def _whisper(name: str, offline: bool) -> Any:
    from faster_whisper import WhisperModel  # here, as it is an extra

    try:
        return WhisperModel(name, compute_type="int8", local_files_only=offline)
    except Exception as error:
        raise Unreadable(f"the speech model '{name}' can't be loaded ({str(error)[:200]})") from None


def transcribe(file: str, name: str, offline: bool, minutes: float) -> list[Piece]:
    model = _whisper(name, offline)
    try:
        segments, about = model.transcribe(file, vad_filter=True, condition_on_previous_text=False)
    except (ValueError, OSError, LookupError, EOFError):
        raise Unreadable("it is corrupt, or has no sound") from None
    if about.duration > minutes * 60:
        raise Unreadable(f"it is over {minutes:g} minutes long")
    by_minute: dict[int, Piece] = {}
    for segment in segments:
        piece = by_minute.get(minute := int(segment.start // 60), Piece("", clock(segment.start)))
        by_minute[minute] = piece._replace(text=(piece.text + segment.text).strip())
    return list(by_minute.values())


def main() -> None:
    serve({"read": read, "shrink": shrink, "transcribe": transcribe})
