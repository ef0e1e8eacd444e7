"""The one way to read a table, however it was saved."""

import io
import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mien.corpus.labels import class_key
from mien.errors import MienError, unknown
from mien.formats.csv_output import unescape
from mien.formats.limits import check_array, reading
from mien.formats.sheets import find_header, is_data, read_text, read_workbook

_NOT_A_NUMBER = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}
_CLOCK_TIME = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:[.,]\d*)?)")
_THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"
_DRESSED_NUMBER = r"[-+$€£(]*\d[\d.,'’ \u00a0\u202f]*[%$€£)]?"


column_key = class_key
"""What the spellings of one header have in common."""


@dataclass(frozen=True)
class Table:
    """Cells under their headers. Any letter case finds a column."""

    path: Path
    cells: pd.DataFrame
    """Indexed by row number, as a spreadsheet shows it."""
    separator: str
    empty_rows: tuple[int, ...] = ()
    """The rows that are left out because all their cells are empty, other than blank lines."""

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, column: object) -> bool:
        return column_key(str(column)) in map(column_key, self.columns)

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def header(self, column: str) -> str:
        """The header of `column` as the file spells it. Its exact spelling comes first."""
        if column in self.cells:
            return column
        match [name for name in self.columns if column_key(name) == column_key(column)]:
            case [name]:
                return name
            case []:
                raise MienError(f"{self.path}: {unknown('column', column, self.columns)}")
            case names:
                raise MienError(f"{self.path} has {column!r} twice, as {names}; rename one.")

    def rows(self, which: slice | np.ndarray) -> Self:
        return replace(self, cells=self.cells.iloc[which])

    def with_empty_rows(self) -> Self:
        return replace(self, cells=self.cells.reindex(self.cells.index.union([*self.empty_rows])))

    def fault(self, position: int, problem: str) -> MienError:
        """The error for a problem in the row at `position`."""
        return MienError(f"{self.path}, row {self.cells.index[position]}: {problem}")

    def text(self, column: str) -> list[str | None]:
        """Cells without the spaces around them, and None where empty."""
        cells = self.cells[self.header(column)].fillna("").tolist()
        return [unescape(str(cell).strip()) or None for cell in cells]

    def paths(self, column: str, *, check: bool = True) -> list[Path | None]:
        """A column of paths, which are relative to the table."""
        folder = self.path.absolute().parent
        paths = [folder / cell.replace("\\", "/") if cell else None for cell in self.text(column)]
        for row, path in enumerate(paths):
            # `Path.is_file` raises on a name that is too long, such as a transcript.
            if check and path and not os.path.isfile(path):  # noqa: PTH113
                raise self.fault(row, f"there is no file {path}; correct column {column!r}.")
        return paths

    def holds_numbers(self, column: str) -> bool:
        """Whether at least half of the filled cells are meant as numbers, as `50%` is."""
        numbers, words = self._parse(column)
        cells = self.cells[self.header(column)].astype(str).str.strip()
        meant = ~np.isnan(numbers) | cells.str.fullmatch(_DRESSED_NUMBER, na=False).to_numpy(bool)
        return bool(np.count_nonzero(meant) >= np.count_nonzero(words & ~meant))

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
        return replace(self, cells=plain).numbers(column)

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
        keys: Headers, as lower-case letters, by any of which to know the header row under a title.
        numeric: Parse numbers while reading, which is far faster but turns `007` into 7.
    """
    text = read_workbook(path) if path.suffix.lower() == ".xlsx" else read_text(path)
    with reading(path, "a table"):
        separator, sample, top = find_header(text, keys)
        header = [name.strip() for name in sample[top]]
        if is_data(header):
            header, top = [str(position) for position in range(len(header))], top - 1
        # With a column to spare, a row that is too long is seen instead of being cut or shifted.
        width = max(map(len, sample)) + 1
        check_array(path, (max(text.count("\n"), text.count("\r")), width), 8)
        cells = pd.read_csv(
            io.BytesIO(text.encode()),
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
    is_empty = np.asarray(cells.isna().to_numpy().all(axis=1))
    lines = text.splitlines() if numeric and is_empty.any() else []
    empty_rows = tuple(
        row for row in cells.index[is_empty] if "".join(lines[row - 1 : row]).strip()
    )
    table = _under_headers(Table(path, cells[~is_empty], separator, empty_rows), header)
    if separator == "\t" and not numeric:
        _check_quotes(table)
    return table


def _under_headers(table: Table, header: list[str]) -> Table:
    beyond = table.cells.iloc[:, len(header) :].notna().to_numpy().any(axis=1)
    if beyond.any():
        raise table.fault(
            int(beyond.argmax()),
            f"it has more cells than the header; put quotes around text with {table.separator!r}.",
        )
    named = {position: name for position, name in enumerate(header) if name}
    for name, count in Counter(named.values()).items():
        if count > 1:
            raise MienError(f"{table.path} has {count} columns named {name!r}; rename them.")
    cells = table.cells[list(named)].set_axis(list(named.values()), axis="columns")
    return replace(table, cells=cells)


def _check_quotes(table: Table) -> None:
    """Tabbed text is often written unquoted, where a stray mark swallows rows up to the next."""
    for column in table.columns:
        for position, cell in enumerate(table.text(column)):
            if "\t" in (cell or "").partition("\n")[2]:
                raise table.fault(position, f"a quotation mark in {column!r} is open; close it.")


def _without_colons(cell: str) -> str:
    if not (match := _CLOCK_TIME.fullmatch(cell.strip())):
        return cell
    hours, minutes, seconds = match.groups("0")
    return repr(round(3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", ".")), 9))
