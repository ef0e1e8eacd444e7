"""One clip's features or ratings, from a file that the user's table names."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from mien.corpus.stream import Floats, Layout, Seconds, Stream
from mien.corpus.task import Kind, Target, Task
from mien.errors import MienError, unknown
from mien.formats import covarep, facet, openface, opensmile
from mien.formats.limits import read_head
from mien.formats.npy import read_npy
from mien.formats.tables import Table, column_key, read_table
from mien.formats.timed_rows import in_time, table_stream


class Tool(Protocol):
    """A module for the files of one program, which it knows by how they start."""

    def recognises(self, head: str, /) -> bool: ...

    def read(self, path: Path, /) -> Stream: ...


TOOLS: tuple[Tool, ...] = (covarep, opensmile, openface, facet)


def read_features(path: Path) -> Stream:
    """A `.npy` array, the output of one of `TOOLS`, or a table with an optional `time` column."""
    if path.suffix.lower() == ".npy":
        return array_stream(read_npy(path))
    head = read_head(path)
    for tool in TOOLS:
        if tool.recognises(head):
            return tool.read(path)
    table = read_table(path, keys={"time"}, numeric=True)
    names = [name for name in table.columns if column_key(name) != "time"]
    return table_stream(table, names, table.seconds("time") if "time" in table else None)


def array_stream(rows: Floats) -> Stream:
    """An array's columns are named by their position, from 0."""
    return Stream(Layout.numbered(rows.shape[1]), rows)


def take_reliability(stream: Stream, column: str | None, path: Path) -> Stream:
    """Move `column` out of the features, to be their reliability."""
    if column and column_key(column) == "confidence" and stream.reliability is not None:
        column = None  # OpenFace's reader has moved it already.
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


def frame_task(targets: Sequence[str], kind: Kind | None) -> Task:
    if kind not in (None, "regression"):
        raise MienError("Ratings over time can only be regressed; leave --task out.")
    named = tuple(Target(name=name) for name in targets)
    return Task(kind="regression", targets=named, resolution="frame")


def read_ratings(path: Path, targets: Sequence[str]) -> Stream:
    """A table of `time` and ratings, with several raters of one target averaged."""
    table = read_table(path, keys={"time"}, numeric=True)
    order, clock = in_time(table, table.seconds("time"))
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
