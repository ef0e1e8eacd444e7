"""Arrays in memory, as the source of a corpus."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from mien.corpus import clocks
from mien.corpus.clip import Clip
from mien.corpus.labels import Column, encode
from mien.corpus.source import Record, Source
from mien.corpus.splits import parse_split
from mien.corpus.stream import Floats, Layout, Stream
from mien.corpus.task import Kind, Target, Task
from mien.errors import MienError, unknown

PerClip = Sequence[Any] | NDArray[Any]


def as_rows(array: ArrayLike, what: str) -> Floats:
    """`array` as (steps, dimensions). A vector is a single row, which describes the whole clip."""
    rows = np.atleast_2d(array)
    if rows.ndim != 2 or rows.dtype.kind not in "fiub" or (len(rows) and not rows.shape[1]):
        raise MienError(
            f"{what} is {rows.dtype} of shape {rows.shape}; give numbers, steps × dimensions."
        )
    with np.errstate(over="ignore"):
        return rows.astype(np.float32, copy=False)


def clips_from_columns(count: int, columns: Mapping[str, PerClip | None]) -> list[Clip]:
    """Clips from one sequence per field. Ids default to positions."""
    parsers = {"split": parse_split, "fold": int}
    cells: dict[str, list[Any]] = {"id": list(map(str, range(count)))}
    for name, column in columns.items():
        if column is not None:
            _check_count(name, column, count)
            parse = parsers.get(name, str)
            cells[name] = [None if pd.isna(cell) else parse(cell) for cell in column]
    return [Clip(**dict(zip(cells, row, strict=True))) for row in zip(*cells.values(), strict=True)]


def array_source(
    clips: Sequence[Clip],
    features: Mapping[str, PerClip],
    labels: Mapping[str, PerClip],
    *,
    kind: Kind | None,
    rates: Mapping[str, float],
    reliability: Mapping[str, PerClip],
    label_rate: float | None,
) -> Source:
    """See `Corpus.from_arrays`."""
    for name in (*rates, *reliability):
        if name not in features:
            raise unknown("modality", name, features)
    for name, column in (*features.items(), *labels.items(), *reliability.items()):
        _check_count(name, column, len(clips))
    labels = {name: list(column) for name, column in labels.items()}
    on_frames = any(np.ndim(cell) > 0 for column in labels.values() for cell in column)
    task, clip_labels = None, None
    if on_frames:
        task = _frame_task(list(labels), kind, label_rate)
    elif labels:
        task, clip_labels = encode({name: _column(c) for name, c in labels.items()}, kind)

    def records() -> Iterator[Record]:
        for row, clip in enumerate(clips):
            streams = {
                name: _stream(
                    as_rows(arrays[row], f"{name!r} of clip {clip.id!r}"),
                    rates.get(name),
                    reliability[name][row] if name in reliability else None,
                )
                for name, arrays in features.items()
                if arrays[row] is not None
            }
            ratings = None
            if on_frames and any(column[row] is not None for column in labels.values()):
                curves = pd.DataFrame({name: column[row] for name, column in labels.items()})
                ratings = _stream(curves.to_numpy(np.float32), label_rate, None)
            yield Record(streams, ratings=ratings)

    return Source(clips, records, task, clip_labels)


def _frame_task(names: Sequence[str], kind: Kind | None, rate: float | None) -> Task:
    if kind not in (None, "regression") or rate is None:
        raise MienError(
            "A label that is an array is a curve over time, which is regressed and needs `rate` in"
            " Hz; for labels of whole clips, give each target one value per clip."
        )
    targets = tuple(Target(name=name) for name in names)
    return Task(kind="regression", targets=targets, resolution="frame")


def _stream(rows: Floats, rate: float | None, reliability: ArrayLike | None) -> Stream:
    layout = Layout.numbered(rows.shape[1])
    clock = clocks.at_rate(len(rows), rate) if rate and len(rows) > 1 else None
    stream = Stream(layout, rows, clock, present=np.asarray(~np.isnan(rows).all(axis=1)))
    return stream if reliability is None else stream.trusted(reliability, "`reliability`")


def _column(cells: PerClip) -> Column:
    if any(isinstance(cell, str) for cell in cells):
        return [None if pd.isna(cell) else str(cell).strip() or None for cell in cells]
    return np.array([np.nan if pd.isna(cell) else cell for cell in cells], np.float64)


def _check_count(name: str, column: PerClip, count: int) -> None:
    if len(column) != count:
        raise MienError(f"{name!r} has {len(column)} entries; give one for each of {count} clips.")
