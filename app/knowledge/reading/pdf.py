"""A PDF's pages, with what is filled in on them, and by OCR where they are scans."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pypdfium2
from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

from app.knowledge.reading.kinds import Unreadable
from app.knowledge.reading.ocr import NoOcr, words_in
from app.knowledge.reading.pieces import Piece

MOST_PAGES = 5000
STAMP = 500  # characters. A scan often has a stamp or a number in real text.
SCALE, LONGEST_SIDE = 200 / 72, 4000
NOT_READ = "[This page is a picture, which was not read, as OCR is not installed.]"
SOFT_HYPHENS = dict.fromkeys([0x02, 0xAD, 0xFFFE])


def pages_of(path: Path, languages: str) -> Iterator[Piece]:
    with closing(pypdfium2.PdfDocument(path)) as pdf:
        if len(pdf) > MOST_PAGES:
            raise Unreadable(f"it has over {MOST_PAGES} pages")
        pdf.init_forms()
        typed = [_typed(pdf, index) for index in range(len(pdf))]
        for number, text in enumerate(typed, start=1):
            with closing(pdf[number - 1]) as page:
                try:
                    text = _with_scan(page, text, languages) if _is_scan(page, text) else text
                except NoOcr:
                    if not any(map(str.strip, typed)):
                        raise
                    text = f"{text}\n{NOT_READ}"
            yield Piece(text, f"page {number}", number)


def _typed(pdf: Any, index: int) -> str:
    if pdf.formenv:
        with closing(pdf[index]) as page:
            page.flatten()
    with closing(pdf[index]) as page:
        return str(page.get_textpage().get_text_range()).replace("\r\n", "\n").translate(SOFT_HYPHENS)


def _is_scan(page: Any, text: str) -> bool:
    if not text.strip() or len(text) > STAMP:
        return not text.strip()
    boxes = (picture.get_bounds() for picture in page.get_objects([FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(covered > page.get_width() * page.get_height() / 10)


def _with_scan(page: Any, typed: str, languages: str) -> str:
    """What is typed is exact, so OCR only adds the lines that it lacks."""
    picture = page.render(min(SCALE, LONGEST_SIDE / max(page.get_size()))).to_pil()
    known = set(typed.split())
    seen = [line for line in words_in(picture, languages).splitlines() if not known.issuperset(line.split())]
    return "\n".join([typed, *seen]).strip()
