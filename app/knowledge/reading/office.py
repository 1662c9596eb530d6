"""Tables, workbooks and slides as text."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from io import StringIO
from itertools import zip_longest
from pathlib import Path
from typing import Any

import openpyxl
import pptx

from app.knowledge.reading.pieces import Piece
from app.programs.delimiters import delimiter_of


def table(cells: Sequence[Sequence[str]]) -> str:
    """Each value with the name of its column, so that any passage can be read alone. Two columns may have no names."""
    widest = max((sum(map(bool, row)) for row in cells[:20]), default=0)
    headers = (n for n, row in enumerate(cells) if sum(map(bool, row)) > widest / 2)
    top = next(headers) if widest > 2 else len(cells)
    lines = [" | ".join(filter(None, row)) for row in cells[: top + 1]]
    for row in cells[top + 1 :]:
        named = zip_longest(cells[top], row, fillvalue="")
        lines.append("; ".join(f"{name}: {value}".removeprefix(": ") for name, value in named if value))
    return "".join(f"{line}\n" for line in lines if line)


def delimited(text: str) -> str:
    delimiter, _ = delimiter_of(StringIO(text).readlines(2**16))
    return table([[cell.strip() for cell in row] for row in csv.reader(StringIO(text), delimiter=delimiter)])


def sheets(path: Path) -> Iterator[Piece]:
    with path.open("rb") as file, closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
        for number, sheet in enumerate(book.worksheets, start=1):
            sheet.reset_dimensions()  # many programs state them wrongly
            if text := table([[*map(_shown, row)] for row in sheet.iter_rows() if row]):
                yield Piece(f"{sheet.title}\n{text}", f"sheet {sheet.title}", number)


def _shown(cell: Any) -> str:
    if isinstance(cell.value, float | int) and not isinstance(cell.value, bool):
        return f"{cell.value * 100:.13g}%" if "%" in cell.number_format else f"{cell.value:.15g}"
    return "" if cell.value is None else str(cell.value).removesuffix(" 00:00:00")


def slides(path: Path) -> Iterator[Piece]:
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
            yield table([[cell.text for cell in row.cells] for row in shape.table.rows])
        elif getattr(shape, "has_chart", False):
            for plot in shape.chart.plots:
                for series in plot.series:
                    points = (f"{label} {value}" for label, value in zip(plot.categories, series.values, strict=False))
                    yield f"{series.name}: {', '.join(points)}"
