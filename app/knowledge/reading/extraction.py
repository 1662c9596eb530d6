"""Takes the text out of documents and images, each with the library that loses least of it. It runs in a worker."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import kreuzberg
import mammoth
from PIL import ImageSequence

from app.knowledge.reading import images, office
from app.knowledge.reading.kinds import DOCX, PDF, PPTX, TEXT, XLSX, Unreadable, decoded, kind_of
from app.knowledge.reading.ocr import words_in
from app.knowledge.reading.pdf import pages_of
from app.knowledge.reading.pieces import Piece

MOST_UNPACKED = 200 * 2**20
WHOLE_PAGE: Any = {"preprocessing": {"remove_forms": False}}  # some sites put all of a page in a form


def extract(path: Path, media_type: str, languages: str) -> Iterator[Piece]:
    try:
        if kind_of(media_type) == "image":
            yield from _scanned(path.read_bytes(), languages)
        elif TEXT.search(media_type):
            yield Piece(_typed(decoded(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n"), media_type))
        elif media_type == PDF:
            yield from pages_of(path, languages)
        else:
            yield from _zipped(path, media_type)
    except Unreadable:
        raise
    except Exception as error:  # each library has its own
        cause = "it is encrypted" if "password" in str(error) else f"it is corrupt ({str(error)[:200]})"
        raise Unreadable(cause) from None


def _markdown(data: bytes, media_type: str) -> str:
    config = kreuzberg.ExtractionConfig(
        use_cache=False, enable_quality_processing=False, output_format="markdown", html_options=WHOLE_PAGE
    )
    return kreuzberg.extract_bytes_sync(data, media_type, config=config).content


def _typed(text: str, media_type: str) -> str:
    if media_type == "text/csv":
        return office.delimited(text)
    return _markdown(text.encode(), media_type) if media_type == "text/html" else text


def _zipped(path: Path, media_type: str) -> Iterator[Piece]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED:
            raise Unreadable(f"it unpacks to over {MOST_UNPACKED // 2**20} MB")
    if media_type == PPTX:
        yield from office.slides(path)
    elif media_type == XLSX:
        yield from office.sheets(path)
    elif media_type == DOCX:  # whose pages depend on what shows it
        with path.open("rb") as file:
            html = mammoth.convert_to_html(file, convert_image=lambda _: []).value
        yield Piece(_typed(html, "text/html") if html else "")
    else:
        yield Piece(_markdown(path.read_bytes(), media_type))


def _scanned(data: bytes, languages: str) -> Iterator[Piece]:
    with images.opened(data) as image:
        paged = images.has_pages(image)
        for number, frame in enumerate(ImageSequence.Iterator(image) if paged else [image], start=1):
            text = words_in(images.upright(frame), languages)
            yield Piece(text, f"page {number}", number) if paged else Piece(text)
