"""CSV files in which users' text cannot become a spreadsheet formula."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from mien.files import replacing_file

# Text that already starts with apostrophes gets one more, so that the escape can be undone.
_FORMULA = re.compile(r"'*(?![+-]?\d+\.?\d*\Z)[=+\-@\t\r]")


def escape(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def escaped(table: pd.DataFrame) -> pd.DataFrame:
    """`table` with an apostrophe before each cell or header that would start a formula."""
    safe = table.copy(deep=False)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        if risky := {c: escape(c) for c in table[name].unique() if escape(c) is not c}:
            safe[name] = np.array([risky.get(c, c) for c in table[name].tolist()], object)
    return safe.rename(columns=escape)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table`, escaped, whole or not at all."""
    with replacing_file(path) as scratch:
        escaped(table).to_csv(scratch, index=False)
