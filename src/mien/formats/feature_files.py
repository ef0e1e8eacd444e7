"""One clip's features or ratings, from a file that the user's table names."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mien.corpus import clocks
from mien.corpus.stream import Floats, Layout, Seconds, Stream
from mien.errors import MienError, unknown
from mien.formats.npy import read_npy
from mien.formats.tables import Table, column_key, read_table


def read_features(path: Path, reliability: str | None = None) -> Stream:
    """A `.npy` array, or a table with an optional `time` column."""
    if path.suffix.lower() == ".npy":
        return array_stream(read_npy(path), reliability, path)
    table = read_table(path, keys={"time"}, numeric=True)
    names = [name for name in table.columns if column_key(name) != "time"]
    order, clock = _clock(table) if "time" in table else (slice(None), None)
    layout = Layout(columns=tuple(map(column_key, names)))
    return take_reliability(Stream(layout, table.matrix(names)[order], clock), reliability, path)


def array_stream(rows: Floats, reliability: str | None, path: Path) -> Stream:
    """An array's columns are named by their position, from 0."""
    return take_reliability(Stream(Layout.numbered(rows.shape[1]), rows), reliability, path)


def take_reliability(stream: Stream, column: str | None, path: Path) -> Stream:
    """Move `column` out of the features, to be their reliability."""
    names = stream.layout.columns
    if column is not None and column_key(column) not in names:
        raise MienError(f"{path}: {unknown('column', column, names)}")
    kept = [position for position, name in enumerate(names) if name != column_key(column or "")]
    if not kept:
        raise MienError(f"{path} has no feature columns; check its header.")
    if column is None:
        return stream
    layout = Layout(columns=tuple(names[position] for position in kept))
    features = Stream(layout, stream.values[:, kept], stream.intervals, stream.present)
    trust = stream.values[:, names.index(column_key(column))]
    return features.trusted(trust, f"Column {column!r} of {path}")


def read_ratings(path: Path, targets: Sequence[str]) -> Stream:
    """A table of `time` and ratings, with several raters of one target averaged."""
    table = read_table(path, keys={"time"}, numeric=True)
    order, clock = _clock(table)
    curves = np.column_stack([mean_rating(table, target) for target in targets])
    return Stream(Layout(columns=tuple(targets)), curves[order].astype(np.float32), clock)


def rater_columns(table: Table, target: str) -> list[str]:
    """The column named `target`, or else its raters', such as `arousal_1` or `arousal:ann`."""
    if target in table:
        return [table.header(target)]
    # After a separator, only a rater's mark: `arousal_std` is not a rating.
    mark = (
        r"(:.+|[ ._-]?(r|rater|annotator|coder|judge|ff|fm)?[ ._-]?\d+|[ ._-](rater[ ._-]?)?[a-z])"
    )
    pattern = re.compile(re.escape(column_key(target)) + mark)
    return [name for name in table.columns if pattern.fullmatch(column_key(name))]


def mean_rating(table: Table, target: str) -> Seconds:
    """The mean over those of `target`'s raters who rated each row."""
    columns = rater_columns(table, target) or [table.header(target)]
    ratings = np.ma.masked_invalid([table.numbers(column) for column in columns])
    return np.asarray(ratings.mean(axis=0).filled(np.nan))


def _clock(table: Table) -> tuple[slice | np.ndarray, Seconds | None]:
    """The order that sorts the rows by time, and their intervals. One row has no clock."""
    times = table.seconds("time")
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
