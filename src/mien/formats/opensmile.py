"""openSMILE's CSV and ARFF files, and the tables that its Python package saves."""

import logging
import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from mien.corpus.stream import Floats, Indices, Seconds, Stream
from mien.errors import MienError
from mien.formats.arff import is_arff, read_arff
from mien.formats.sheets import read_head
from mien.formats.table_reading import read_table
from mien.formats.tables import Table, column_key
from mien.formats.timed_rows import in_time, layout_of, row_times, value_columns

logger = logging.getLogger(__name__)

_HEADER = re.compile(r"(name;)?frame(Index|Time);|name;(?!(.*;)?time\b)|file,start,end,")
_NAME = re.compile(r"(instance_)?name|file")


def recognises(head: str) -> bool:
    return is_arff(head) or bool(_HEADER.match(head))


def read(path: Path) -> Stream:
    stream, *others = read_instances(path).values()
    if others:
        raise MienError(
            f"{path} holds {len(others) + 1} recordings; to match their names to ids, give it as"
            " --features NAME=FILE."
        )
    return stream


def read_instances(path: Path) -> dict[str, Stream]:
    """By the name of each recording, without its folder and the suffix of a sound file."""
    table = read_arff(path) if is_arff(read_head(path)) else _read_csv(path)
    if not len(table):
        raise MienError(f"{path} has no rows; run openSMILE again.")
    column = next((name for name in table.columns if _NAME.fullmatch(column_key(name))), None)
    names = (
        [(cell or "").strip("'") for cell in table.text(column)] if column else [""] * len(table)
    )
    columns, times = feature_columns(table), row_times(table)
    layout, values = layout_of(tuple(columns)), table.matrix(columns)
    groups, instances = pd.Series(names).groupby(names, sort=False).indices, {}
    for name, rows in groups.items():
        run = _last_run(np.asarray(rows), values, times, path)
        numbered = replace(table, cells={}).rows(run)
        clock = None if times is None else in_time(numbered, times[run])[1]
        instances[_id(str(name))] = Stream(layout, values[run], clock)
    if len(instances) < len(groups):
        raise MienError(f"{path} has recordings of one name in several folders; rename them.")
    return instances


def feature_columns(table: Table) -> list[str]:
    keys = {column: column_key(column) for column in value_columns(table)}
    return [column for column, key in keys.items() if key != "class" and not _NAME.fullmatch(key)]


def _read_csv(path: Path) -> Table:
    return read_table(path, keys={"name", "file", "frametime", "frameindex"}, numeric=True)


def _id(name: str) -> str:
    return re.sub(r"(?i)\.(wav|flac|mp3|ogg|opus|m4a|mp4)$", "", PureWindowsPath(name).name)


def _last_run(rows: Indices, values: Floats, times: Seconds | None, path: Path) -> Indices:
    """openSMILE appends to its output, so running it again repeats a recording's rows."""
    if times is None:
        is_repeated = np.array_equal(values[rows[1:]], values[rows[:-1]], equal_nan=True)
        return rows[:1] if is_repeated else rows
    first, *later = np.split(rows, np.flatnonzero(np.diff(times[rows]) <= 0) + 1)
    if later and not np.array_equal(values[first], values[later[-1]], equal_nan=True):
        logger.warning("%s holds runs that differ under one name; the last is used.", path)
    return later[-1] if later else first
