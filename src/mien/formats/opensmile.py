"""openSMILE's CSV and ARFF files, and the tables that its Python package saves."""

import logging
import re
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from mien.corpus.stream import Stream
from mien.errors import MienError
from mien.formats.arff import is_arff, read_arff
from mien.formats.limits import read_head
from mien.formats.tables import Table, column_key, read_table
from mien.formats.timed_rows import row_times, table_stream, value_columns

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
    rows = pd.Series(names).groupby(names, sort=False).indices
    instances = {
        _id(str(name)): _last_run(table.rows(np.asarray(own))) for name, own in rows.items()
    }
    if len(instances) < len(rows):
        raise MienError(f"{path} has recordings of one name in several folders; rename them.")
    return instances


def feature_columns(table: Table) -> list[str]:
    keys = {column: column_key(column) for column in value_columns(table)}
    return [column for column, key in keys.items() if key != "class" and not _NAME.fullmatch(key)]


def _read_csv(path: Path) -> Table:
    return read_table(path, keys={"name", "file", "frametime", "frameindex"}, numeric=True)


def _id(name: str) -> str:
    return re.sub(r"(?i)\.(wav|flac|mp3|ogg|opus|m4a|mp4)$", "", PureWindowsPath(name).name)


def _last_run(table: Table) -> Stream:
    """openSMILE appends to its output, so running it again repeats a recording's rows."""
    columns, times = feature_columns(table), row_times(table)
    if times is None:
        rows = table.matrix(columns)
        is_repeated = np.array_equal(rows[1:], rows[:-1], equal_nan=True)
        return table_stream(table.rows(slice(1 if is_repeated else None)), columns, None)
    restarts = np.flatnonzero(np.diff(times) <= 0) + 1
    last = slice(int(restarts.max(initial=0)), None)
    if len(restarts):
        rows = table.matrix(columns)
        if not np.array_equal(rows[: restarts[0]], rows[last], equal_nan=True):
            logger.warning(
                "%s holds runs that differ under one name; the last is used.", table.path
            )
    return table_stream(table.rows(last), columns, times[last])
