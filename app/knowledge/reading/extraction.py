"""Takes the text out of documents and images. It runs in a worker."""

import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import kreuzberg
import pptx
from PIL import ImageSequence

from app.knowledge.reading import images
from app.knowledge.reading.kinds import PDF, TEXT, XLSX, ZIPPED, Unreadable, decoded, kind_of
from app.knowledge.reading.pieces import Piece

MOST_UNPACKED, MOST_PAGES = 200 * 2**20, 5000
SCANNED_BELOW = 100  # characters on a page. A scan often has a stamp or a number in real text.
DPI = 200
NOT_READ = "[This page is a picture, which was not read, as OCR is not installed.]"


def extract(path: Path, media_type: str, languages: str) -> Iterator[Piece]:
    try:
        if kind_of(media_type) == "image":
            yield from _scanned(path.read_bytes(), languages)
        elif TEXT.search(media_type):
            yield from _typed(decoded(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n"), media_type)
        elif media_type == PDF:
            yield from _pdf(path, languages)
        else:
            yield from _office(path, media_type)
    except (kreuzberg.KreuzbergError, zipfile.BadZipFile, RuntimeError, KeyError, SyntaxError) as error:
        cause = "it is encrypted" if "password" in str(error) else f"it is corrupt ({str(error)[:200]})"
        raise Unreadable(cause) from None


def _read(data: bytes, media_type: str, **options: object) -> kreuzberg.ExtractionResult:
    config = kreuzberg.ExtractionConfig(use_cache=False, enable_quality_processing=False, **options)  # type: ignore[arg-type]
    return kreuzberg.extract_bytes_sync(data, media_type, config=config)


def _typed(text: str, media_type: str) -> Iterator[Piece]:
    if media_type == "text/csv":
        text = "".join(_rows(table.cells) for table in _read(text.encode(), media_type).tables) or text
    elif media_type == "text/html":
        text = _read(text.encode(), media_type, output_format="markdown").content
    yield Piece(text)


def _rows(cells: Sequence[Sequence[str]]) -> str:
    """Each value with the name of its column, so that any passage of a table can be read alone."""
    filled = [sum(map(bool, row)) for row in cells[:20]]
    top = next((n for n, count in enumerate(filled) if count > max(filled) / 2), 0)
    lines = [" | ".join(filter(None, row)) for row in cells[: top + 1]]
    for row in cells[top + 1 :]:
        named = zip_longest(cells[top], row, fillvalue="")
        lines.append("; ".join(f"{name}: {value}".removeprefix(": ") for name, value in named if value))
    return "".join(f"{line}\n" for line in lines if line)


def _pdf(path: Path, languages: str) -> Iterator[Piece]:
    # The library would cut off the margins, and with them the last lines of many a page.
    whole = kreuzberg.PdfConfig(top_margin_fraction=0, bottom_margin_fraction=0)
    data = path.read_bytes()
    pages = _read(data, PDF, pages=kreuzberg.PageConfig(extract_pages=True), pdf_options=whole).pages or []
    if len(pages) > MOST_PAGES:
        raise Unreadable(f"it has over {MOST_PAGES} pages")
    pictured = b"/Image" in data
    for page in pages:
        number, text = page["page_number"], page["content"].replace("\r\n", "\n")
        if len(text.strip()) < (SCANNED_BELOW if pictured else 1):
            try:
                seen = _ocr(kreuzberg.render_pdf_page(path, number - 1, dpi=DPI), languages)
            except NoOcr:
                if not any(other["content"].strip() for other in pages):
                    raise
                seen = "" if text.strip() else NOT_READ
            text = text if len(seen) < len(text) + 10 else seen if text.strip() in seen else f"{text}\n{seen}"
        yield Piece(text, f"page {number}", number)


def _office(path: Path, media_type: str) -> Iterator[Piece]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED:
            raise Unreadable(f"it unpacks to over {MOST_UNPACKED // 2**20} MB")
    if media_type == ZIPPED[".pptx"]:
        yield from _slides(path)
    elif media_type == XLSX:
        for table in (book := _read(path.read_bytes(), media_type)).tables:
            name = book.metadata["sheet_names"][table.page_number - 1]
            yield Piece(f"{name}\n{_rows(table.cells)}", f"sheet {name}", table.page_number)
    else:  # its pages depend on what shows it
        yield Piece(_read(path.read_bytes(), media_type).content)


def _slides(path: Path) -> Iterator[Piece]:
    """Not by kreuzberg, which gives a slide the notes of another."""
    for number, slide in enumerate(pptx.Presentation(str(path)).slides, start=1):
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        lines = [*_shapes(slide.shapes), notes.text if notes else ""]
        yield Piece("\n".join(filter(None, lines)).replace("\v", "\n"), f"slide {number}", number)


def _shapes(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        yield from _shapes(getattr(shape, "shapes", ()))
        if shape.has_text_frame:
            yield shape.text_frame.text
        elif getattr(shape, "has_table", False):
            yield _rows([[cell.text for cell in row.cells] for row in shape.table.rows])


def _scanned(data: bytes, languages: str) -> Iterator[Piece]:
    with images.opened(data) as image:
        paged = image.format == "TIFF" and getattr(image, "is_animated", False)
        for number, frame in enumerate(ImageSequence.Iterator(image) if paged else [image], start=1):
            text = _ocr(images.encoded(images.upright(frame), "PNG"), languages)
            yield Piece(text, f"page {number}", number) if paged else Piece(text)


class NoOcr(Unreadable):
    pass


def _ocr(png: bytes, languages: str) -> str:
    with images.opened(png) as image:
        if len(image.convert("L").getcolors() or ()) == 1:
            return ""
    tesseract = kreuzberg.TesseractConfig(
        language=languages, psm=6, output_format="text", enable_table_detection=False, use_cache=False
    )
    ocr = kreuzberg.OcrConfig(backend="tesseract", language=languages, tesseract_config=tesseract)
    try:
        return _read(png, "image/png", ocr=ocr).content
    except (kreuzberg.OCRError, kreuzberg.MissingDependencyError):
        raise NoOcr(f"it needs OCR, so install Tesseract with its data for '{languages}'") from None
