"""One clip's features, from a file that the user's table names."""

from pathlib import Path
from typing import Protocol

from mien.corpus.stream import Floats, Layout, Stream
from mien.errors import MienError, unknown
from mien.formats import covarep, facet, openface, opensmile
from mien.formats.npy import read_npy
from mien.formats.sheets import read_head
from mien.formats.tables import column_key
from mien.formats.timed_rows import read_timed_table, row_times, table_stream, value_columns


class Tool(Protocol):
    """A module for the files of one program, which it knows by how they start."""

    def recognises(self, head: str, /) -> bool: ...

    def read(self, path: Path, /) -> Stream: ...


TOOLS: tuple[Tool, ...] = (covarep, opensmile, facet)


def read_features(path: Path) -> Stream:
    """A `.npy` array, the output of one of `TOOLS`, or a table with an optional `time` column."""
    if path.suffix.lower() == ".npy":
        return array_stream(read_npy(path))
    head = read_head(path)
    for tool in TOOLS:
        if tool.recognises(head):
            return tool.read(path)
    table = read_timed_table(path)
    if "timestamp" in table and openface.has_flags(table):
        return openface.from_table(table)
    columns, times = value_columns(table), row_times(table)
    if times is None:  # A row's place is its time, so a row of missing values must keep it.
        return table_stream(table.with_empty_rows(), columns, None)
    if columns[:1] == ["present"]:  # As `mien extract` writes it.
        return table_stream(table, columns[1:], times, table.numbers("present") > 0)
    return table_stream(table, columns, times)


def array_stream(rows: Floats) -> Stream:
    """An array's columns are named by their position, from 0."""
    return Stream(Layout.numbered(rows.shape[1]), rows)


def take_reliability(stream: Stream, column: str | None, path: Path) -> Stream:
    """Move `column` out of the features, to be their reliability."""
    names, key = stream.layout.columns, column_key(column or "")
    moved_by_reader = {"confidence": stream.reliability, "present": stream.present}
    if column is not None and moved_by_reader.get(key) is None:
        if key not in names:
            raise MienError(f"{path}: {unknown('column', column, names)}")
        kept = [position for position, name in enumerate(names) if name != key]
        layout = Layout(columns=tuple(names[position] for position in kept))
        features = Stream(layout, stream.values[:, kept], stream.intervals, stream.present)
        trust = stream.values[:, names.index(key)]
        stream = features.trusted(trust, f"Column {column!r} of {path}")
    if not stream.layout.columns:
        raise MienError(f"{path} has no feature columns; check its header.")
    return stream
