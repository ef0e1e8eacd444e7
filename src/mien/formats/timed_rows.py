"""The rows of a table as a stream, on the clock of one of its columns."""

from collections.abc import Sequence

import numpy as np

from mien.corpus import clocks
from mien.corpus.stream import Flags, Layout, Seconds, Stream
from mien.formats.tables import Table, column_key


def table_stream(
    table: Table, columns: Sequence[str], times: Seconds | None, present: Flags | None = None
) -> Stream:
    """`columns` of `table`, in the order of `times`, which has one for each row."""
    order, clock = (slice(None), None) if times is None else in_time(table, times)
    layout = Layout(columns=tuple(map(column_key, columns)))
    values = table.matrix(columns)[order]
    return Stream(layout, values, clock, None if present is None else present[order])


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


def only_rows(table: Table, which: slice | np.ndarray) -> Table:
    return Table(table.path, table.cells.iloc[which], table.separator)
