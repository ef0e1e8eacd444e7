"""The rows of a text file or a workbook, and which of them is the header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

import ftfy

from mien.formats.limits import check_archive, check_array, check_text, reading

Rows = list[list[str]]

_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 40
_SAMPLE_CHARACTERS = 1 << 22
_SHEET_ROWS = 1 << 20
"""The most that Excel allows."""


def letters(name: str) -> str:
    """A header without its case, spaces and marks: `Time (s)` is `times`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def read_text(path: Path) -> str:
    """A text file in UTF-8, UTF-16 or Windows-1252."""
    check_text(path)
    with reading(path, "text"):
        return ftfy.guess_bytes(path.read_bytes())[0].removeprefix("\ufeff")


def read_workbook(path: Path) -> str:
    """The first sheet, as comma-separated text."""
    import openpyxl  # type: ignore[import-untyped]

    check_archive(path)
    text, width = io.StringIO(), 0
    with (
        reading(path, "a workbook"),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        sheet, writer = book.worksheets[0], csv.writer(text)
        sheet.reset_dimensions()  # Otherwise every row is padded to the size that the file claims.
        for number, row in enumerate(sheet.values, start=1):
            if number > _SHEET_ROWS:
                raise ValueError(f"it is past the limit of {_SHEET_ROWS:,} rows")
            width = max(width, len(row))
            check_array(path, (number, width), 8)
            writer.writerow(row)
    return text.getvalue()


def find_header(text: str, keys: Collection[str]) -> tuple[str, Rows, int]:
    """The separator, the first rows, and which of them is the header or else the first data."""
    samples = {separator: _sample(text, separator) for separator in _SEPARATORS}
    widths = {separator: _usual_width(sample) for separator, sample in samples.items()}
    if not any(widths.values()):
        raise ValueError("it is empty")
    # Commas come last, because they also mark decimals. A title may hold a key, but is narrow.
    candidates = sorted(_SEPARATORS, key=lambda separator: widths[separator] < 2)
    for separator in candidates:
        for position, row in enumerate(samples[separator]):
            if 2 * _filled(row) > widths[separator] and any(letters(c) in keys for c in row):
                return (separator if len(row) > 1 else "\t"), samples[separator], position
    separator = candidates[0]
    starts = (_starts_table(row, widths[separator]) for row in samples[separator])
    return separator, samples[separator], list(starts).index(True)


def is_data(row: list[str]) -> bool:
    """Whether a row is numbers, other than the 0, 1, 2… that pandas writes as headers."""
    cells = [cell.strip() for cell in row if cell.strip()]
    numbers = all(re.fullmatch(r"[+-]?([\d.,]+(e[+-]?\d+)?|nan|inf)", c, re.I) for c in cells)
    return numbers and cells != [str(position) for position in range(len(cells))]


def _starts_table(row: list[str], width: int) -> bool:
    if is_data(row):
        return len(row) >= width
    # A table from pandas or R leaves its first header empty.
    return _filled(row) + (row[:1] == [""]) * any(row) >= width


def _sample(text: str, separator: str) -> Rows:
    lines = io.StringIO(text[:_SAMPLE_CHARACTERS], newline=None)
    rows: Rows = []
    with suppress(csv.Error):  # A cell is very long, or the wrong separator makes it so.
        rows += islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), _SAMPLE_ROWS)
    return rows


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _usual_width(sample: Rows) -> int:
    counts = Counter(filter(None, map(_filled, sample)))
    return max(counts, key=lambda width: (counts[width], width), default=0)
