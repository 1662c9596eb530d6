"""Which delimiter a table was saved with."""

import csv
from collections.abc import Sequence
from statistics import median_high

csv.field_size_limit(2**31 - 1)


def delimiter_of(lines: Sequence[str]) -> tuple[str, int]:
    """The one on whose width the most of these lines agree, and that width."""

    def fit(delimiter: str) -> tuple[bool, int, int, str]:
        widths = [len(row) for row in csv.reader(filter(str.strip, lines), delimiter=delimiter)] or [0]
        return (width := median_high(widths)) > 1, widths.count(width), width, delimiter

    _, _, width, delimiter = max(map(fit, ",;\t|"), key=lambda fitted: fitted[:3])
    return delimiter, width
