"""The one way to read a table, however it was saved."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import ftfy
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mien.errors import MienError, unknown
from mien.formats.csv_output import unescape
from mien.formats.limits import check_archive, check_file, reading

_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 40
_NOT_A_NUMBER = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}
_CLOCK_TIME = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:[.,]\d*)?)")
_THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"


def column_key(name: str) -> str:
    """What the spellings of one header have in common."""
    return " ".join(name.split()).casefold()


def read_text(path: Path) -> str:
    """A text file in UTF-8, UTF-16 or Windows-1252."""
    check_file(path)
    with reading(path, "text"):
        return ftfy.guess_bytes(path.read_bytes())[0].removeprefix("\ufeff")


@dataclass(frozen=True)
class Table:
    """Cells under their headers. Any letter case finds a column."""

    path: Path
    cells: pd.DataFrame
    """Indexed by row number, as a spreadsheet shows it."""
    separator: str

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, column: str) -> bool:
        return column_key(column) in map(column_key, self.columns)

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def header(self, column: str) -> str:
        """The header of `column` as the file spells it."""
        for name in self.columns:
            if column_key(name) == column_key(column):
                return name
        raise MienError(f"{self.path}: {unknown('column', column, self.columns)}")

    def fault(self, position: int, problem: str) -> MienError:
        """The error for a problem in the row at `position`."""
        return MienError(f"{self.path}, row {self.cells.index[position]}: {problem}")

    def text(self, column: str) -> list[str | None]:
        """Cells without the spaces around them, and None where empty."""
        cells = self.cells[self.header(column)].fillna("").tolist()
        return [unescape(str(cell).strip()) or None for cell in cells]

    def holds_numbers(self, column: str) -> bool:
        """Whether at least half of the filled cells are numbers, so that the rest are slips."""
        numbers, words = self._parse(column)
        return bool(np.count_nonzero(~np.isnan(numbers)) >= np.count_nonzero(words))

    def numbers(self, column: str) -> NDArray[np.float64]:
        """A column of numbers, with NaN where empty."""
        numbers, words = self._parse(column)
        if words.any():
            position = int(words.argmax())
            cell = self.text(column)[position]
            raise self.fault(
                position, f"{cell!r} in column {column!r} is not a number; correct or empty it."
            )
        return numbers

    def matrix(self, columns: Sequence[str]) -> NDArray[np.float32]:
        """(rows, columns) of numbers."""
        cells = self.cells[list(columns)]
        unparsed = cells.select_dtypes(exclude=["number", "bool"]).columns
        cells = cells.assign(**{column: self.numbers(column) for column in unparsed})
        with np.errstate(over="ignore"):
            return cells.to_numpy(np.float32)

    def seconds(self, column: str) -> NDArray[np.float64]:
        """A column of seconds, which may be written as `00:01:02,500`."""
        cells = self.cells[self.header(column)]
        if pd.api.types.is_numeric_dtype(cells):
            return cells.to_numpy(np.float64)
        plain = cells.fillna("").astype(str).map(_without_colons).to_frame()
        return Table(self.path, plain, self.separator).numbers(column)

    def _parse(self, column: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """A column's numbers, and where it holds something else."""
        cells = self.cells[self.header(column)]
        if pd.api.types.is_numeric_dtype(cells):
            return cells.to_numpy(np.float64), np.zeros(len(cells), bool)
        text = cells.fillna("").astype(str).str.strip().str.replace("\u2212", "-")
        commas = text.str.fullmatch(r"[+-]?\d*,\d+([eE][+-]?\d+)?").to_numpy(bool)
        if commas.any() and self.separator != ";" and text[commas].str.fullmatch(_THOUSANDS).all():
            raise self.fault(
                int(commas.argmax()),
                f"the comma of {text[commas].iloc[0]!r} in column {column!r} could mark decimals"
                " or thousands; write the number without it.",
            )
        pointed = text.mask(commas, text.str.replace(",", "."))
        numbers = pd.to_numeric(pointed, errors="coerce").to_numpy(np.float64)
        return numbers, np.isnan(numbers) & ~text.str.casefold().isin(_NOT_A_NUMBER).to_numpy()


def read_table(path: Path, *, keys: Collection[str] = (), numeric: bool = False) -> Table:
    """Read a workbook's first sheet, or text with any common separator.

    Args:
        path: The file.
        keys: Headers, in lower case, by any of which to know the header row under a title.
        numeric: Parse numbers while reading, which is far faster but turns `007` into 7.
    """
    text = _workbook_as_text(path) if path.suffix.lower() == ".xlsx" else read_text(path)
    with reading(path, "a table"):
        separator, sample, top = _find_header(text, keys)
        header = [name.strip() for name in sample[top]]
        if _is_data(header):
            header, top = [str(position) for position in range(len(header))], top - 1
        # With a column to spare, a row that is too long is seen instead of being cut or shifted.
        width = max(map(len, sample)) + 1
        cells = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            names=range(width),
            skiprows=top + 1,
            dtype=None if numeric else object,
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    cells.index += top + 2
    return _under_headers(Table(path, cells.dropna(how="all"), separator), header)


def _under_headers(table: Table, header: list[str]) -> Table:
    beyond = table.cells.iloc[:, len(header) :].notna().to_numpy().any(axis=1)
    if beyond.any():
        raise table.fault(
            int(beyond.argmax()),
            f"it has more cells than the header; put quotes around text with {table.separator!r}.",
        )
    named = {position: name for position, name in enumerate(header) if name}
    for name, count in Counter(map(column_key, named.values())).items():
        if count > 1:
            raise MienError(f"{table.path} has {count} columns named {name!r}; rename them.")
    cells = table.cells[list(named)].set_axis(list(named.values()), axis="columns")
    return Table(table.path, cells, table.separator)


def _workbook_as_text(path: Path) -> str:
    check_archive(path)
    with reading(path, "a workbook"):
        sheet = pd.read_excel(path, header=None, dtype=str, na_filter=False, engine="openpyxl")
    return sheet.to_csv(header=False, index=False)


def _find_header(text: str, keys: Collection[str]) -> tuple[str, list[list[str]], int]:
    """The separator, the first rows, and which of them is the header."""
    samples = {separator: _sample(text, separator) for separator in _SEPARATORS}
    widths = {separator: _usual_width(sample) for separator, sample in samples.items()}
    if not any(widths.values()):
        raise ValueError("it is empty")
    # Commas come last, because they also mark decimals. A title may hold a key, but is narrow.
    candidates = sorted(_SEPARATORS, key=lambda separator: widths[separator] < 2)
    for separator in candidates:
        for position, row in enumerate(samples[separator]):
            if 2 * _filled(row) > widths[separator] and any(column_key(c) in keys for c in row):
                return (separator if len(row) > 1 else "\t"), samples[separator], position
    separator, width = candidates[0], widths[candidates[0]]
    # A table from pandas or R leaves its first header empty.
    enough = (_filled(row) + (row[:1] == [""]) * any(row) >= width for row in samples[separator])
    return separator, samples[separator], list(enough).index(True)


def _sample(text: str, separator: str) -> list[list[str]]:
    lines = io.StringIO(text[: 1 << 22], newline=None)
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return list(islice(rows, _SAMPLE_ROWS))
    except csv.Error:  # The wrong separator can make one cell of a very long line.
        return []


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _usual_width(sample: list[list[str]]) -> int:
    counts = Counter(filter(None, map(_filled, sample)))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _is_data(header: list[str]) -> bool:
    """Whether the first row is numbers, other than the 0, 1, 2… that pandas writes as headers."""
    names = [name for name in header if name]
    numbers = all(re.fullmatch(r"[+-]?([\d.,]+(e[+-]?\d+)?|nan|inf)", n, re.I) for n in names)
    return numbers and names != [str(position) for position in range(len(names))]


def _without_colons(cell: str) -> str:
    if not (match := _CLOCK_TIME.fullmatch(cell.strip())):
        return cell
    hours, minutes, seconds = match.groups("0")
    return repr(round(3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", ".")), 9))
