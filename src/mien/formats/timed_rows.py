"""The rows of a table as a stream, on the clock of one of its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from mien.corpus import clocks
from mien.corpus.stream import Flags, Layout, Seconds, Stream
from mien.formats.limits import reading
from mien.formats.margins import letters
from mien.formats.table_reading import read_table
from mien.formats.tables import Table, column_key

# Headers, as their letters alone.
_TIME = re.compile(
    r"((frame|start|video)?time(stamps?)?|start|onset)(in)?(s|secs?|seconds)?|secs?|seconds"
    r"|(?P<ms>((frame|start|video)?time(stamps?)?|start|onset|t)(in)?(ms|msecs?|milliseconds))"
)
_COUNTER = re.compile(r"frame(s|id|idx|index|no|nr|num|number)?|index|unnamed0|end(time)?(m?s)?")


def read_timed_table(path: Path) -> Table:
    keys = {"time", "times", "timestamp", "frametime", "frameindex"}
    return read_table(path, keys=keys, numeric=True)


def row_times(table: Table) -> Seconds | None:
    """Seconds, from `time` or else the first column that is named like it."""
    if not (columns := _time_columns(table)):
        return None
    column = "time" if "time" in table else columns[0]
    cells = table.cells[table.header(column)]
    if len(cells) and " days " in str(cells[0]):  # As pandas writes a duration.
        with reading(table.path, "a table with times"):
            return np.asarray(pd.to_timedelta(cells).total_seconds(), np.float64)
    named = _TIME.fullmatch(letters(column))
    return table.seconds(column) / (1000 if named and named["ms"] else 1)


def value_columns(table: Table) -> list[str]:
    """The columns other than times and frame numbers, from which a model must not learn."""
    times = _time_columns(table)
    return [c for c in table.columns if c not in times and not _COUNTER.fullmatch(letters(c))]


def _time_columns(table: Table) -> list[str]:
    named = [name for name in table.columns if _TIME.fullmatch(letters(name))]
    return named or [name for name in table.columns[:1] if name == "t"]


def table_stream(
    table: Table, columns: Sequence[str], times: Seconds | None, present: Flags | None = None
) -> Stream:
    """`columns` of `table`, in the order of `times`, which has one for each row."""
    order, clock = (slice(None), None) if times is None else in_time(table, times)
    values = table.matrix(columns)[order]
    return Stream(
        layout_of(tuple(columns)), values, clock, None if present is None else present[order]
    )


@lru_cache
def layout_of(columns: tuple[str, ...]) -> Layout:
    """Headers in lower case, other than those that differ by case alone."""
    keys = Counter(map(column_key, columns))
    return Layout(columns=tuple(c if keys[column_key(c)] > 1 else column_key(c) for c in columns))


def in_time(table: Table, times: Seconds) -> tuple[slice | np.ndarray, Seconds | None]:
    """The order that sorts the rows by time, and their intervals. One row has no clock."""
    if not np.isfinite(times).all():
        raise table.fault(int(np.isfinite(times).argmin()), "it has no time; fill it in.")
    if len(times) < 2:
        return slice(None), None
    order = np.argsort(times, kind="stable")
    repeated = np.flatnonzero(np.diff(times[order]) == 0)
    if len(repeated):
        position = int(order[repeated[0] + 1])
        raise table.fault(position, f"time {times[position]:g} is there twice; keep one row.")
    return order, clocks.from_times(times[order])
