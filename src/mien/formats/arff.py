"""Weka's ARFF, as openSMILE and the AVEC challenges write it."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from mien.formats.limits import reading
from mien.formats.sheets import read_text
from mien.formats.tables import Table, columns_of

_ATTRIBUTE = re.compile(r"""^[ \t]*@attribute[ \t]+('.*?'|".*?"|\S+)[ \t]+(\S+)""", re.I | re.M)
_NUMERIC = {"numeric", "real", "integer"}


def is_arff(head: str) -> bool:
    return bool(re.search(r"^[ \t]*@relation\b", head, re.I | re.M))


def read_arff(path: Path) -> Table:
    """The numeric attributes, and the instance's name if that comes first."""
    with reading(path, "ARFF"):
        header, *data = re.split(r"(?im)^[ \t]*@data\b", read_text(path), maxsplit=1)
        attributes = _ATTRIBUTE.findall(header)
        if not data or not attributes:
            raise ValueError("it lacks @attribute lines or @data")
        names = [name.strip("'\"") for name, _ in attributes]
        is_numeric = [kind.lower() in _NUMERIC for _, kind in attributes]
        cells = pd.read_csv(
            io.StringIO(data[0]),
            header=None,
            dtype={column: str for column, numeric in enumerate(is_numeric) if not numeric},
            quotechar="'",
            comment="%",
            skipinitialspace=True,
            keep_default_na=False,
            na_values=["?"],
            low_memory=False,
        )
        if cells.shape[1] != len(names) or len(set(names)) != len(names):
            raise ValueError(
                f"its rows have {cells.shape[1]} values for {len(set(names))} attributes"
            )
    columns = zip(names, columns_of(cells), [True, *is_numeric[1:]], strict=True)
    kept = {name: column for name, column, is_kept in columns if is_kept}
    return Table(path, kept, np.arange(len(cells)) + 1, ",")
