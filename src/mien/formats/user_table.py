"""The user's table: one row per clip or recording."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mien.corpus import clocks
from mien.corpus.clip import Clip
from mien.corpus.labels import Column, encode
from mien.corpus.source import Record, Source
from mien.corpus.splits import parse_split
from mien.corpus.stream import Floats, Stream, Word
from mien.corpus.task import Kind, Task
from mien.errors import MienError
from mien.formats import opensmile
from mien.formats.feature_files import (
    array_stream,
    frame_task,
    mean_rating,
    rater_columns,
    read_features,
    read_ratings,
    take_reliability,
)
from mien.formats.limits import read_head
from mien.formats.npy import Archive
from mien.formats.request import Request
from mien.formats.tables import Table, column_key, read_table
from mien.formats.textgrid import is_textgrid, read_textgrid

logger = logging.getLogger(__name__)


def recognises(path: Path) -> bool:
    return path.is_file()


def read(path: Path, request: Request) -> Source:
    table = read_table(path, keys={"id", "media"})
    clips = _clips(table)
    task, labels = _labels(table, request)
    if task is not None and labels is not None:
        _check_classes_are_trained(table, clips, task, labels)
    on_frames = task is not None and task.resolution == "frame"
    annotations = _paths(table, "annotations") if on_frames else [None] * len(clips)
    grids = _textgrid_column(table)
    clips, words = _with_words(clips, _paths(table, grids)) if grids else (clips, {})
    wanted = {n: f for n, f in request.features.items() if f or column_key(n) != grids}
    files = {name: _paths(table, name) for name, file in wanted.items() if file is None}
    archives = {name: _archive(Path(file), clips) for name, file in wanted.items() if file}

    def features(name: str, row: int) -> Stream | None:
        clip = clips[row]
        if name in archives and (stream := archives[name](clip.id)) is not None:
            path = Path(str(wanted[name]))
        elif name in files and (file := files[name][row]):
            path, stream = file, read_features(file)
        else:
            return None
        stream = take_reliability(stream, request.reliability.get(name), path)
        # COVAREP's clock is only assumed, so a given rate replaces it.
        has_clock = stream.intervals is not None and path.suffix.lower() != ".mat"
        if name not in request.rates or has_clock or len(stream) < 2:
            return stream
        clock = clocks.at_rate(len(stream), request.rates[name], clip.start or 0.0)
        return replace(stream, intervals=clock)

    def records() -> Iterator[Record]:
        for row, rated in enumerate(annotations):
            streams = {name: features(name, row) for name in wanted}
            yield Record(
                {name: stream for name, stream in streams.items() if stream is not None},
                words.get(row),
                ratings=read_ratings(rated, request.targets) if rated else None,
            )

    word_steps = bool(words) and not on_frames and "media" not in table
    return Source(clips, records, task, labels, word_steps=word_steps)


def _clips(table: Table) -> list[Clip]:
    if "id" not in table and "media" not in table:
        raise MienError(f"{table.path} has no `id` or `media` column; add one to its header.")
    columns: dict[str, list[Any]] = {
        name: table.text(name)
        for name in ("id", "split", "speaker", "group", "transcript")
        if name in table
    }
    for name in ("start", "end"):
        if name in table:
            columns[name] = [None if np.isnan(t) else float(t) for t in table.seconds(name)]
    if "fold" in table:
        columns["fold"] = _folds(table)
    if "media" in table:
        columns["media"] = [path and str(path) for path in _paths(table, "media", check=False)]
    if "id" not in table:
        columns["id"] = _ids_from_media(table, columns.get("start", [None] * len(table)))

    clips, row_of = [], dict[str, int]()
    for row, cells in enumerate(zip(*columns.values(), strict=True)):
        try:
            clip = _checked(Clip(**dict(zip(columns, cells, strict=True))))
        except MienError as error:
            raise table.fault(row, str(error)) from error
        if (first := row_of.setdefault(clip.id, row)) != row:
            earlier = table.cells.index[first]
            raise table.fault(row, f"id {clip.id!r} is also in row {earlier}; make ids unique.")
        clips.append(clip)
    return clips


def _checked(clip: Clip) -> Clip:
    if not clip.id:
        raise MienError("it has no id; give it one, or delete the row.")
    start, end = clip.start or 0.0, np.inf if clip.end is None else clip.end
    if not 0 <= start < end:
        raise MienError(f"it runs from {start:g} to {end:g} s; correct `start` and `end`.")
    return replace(clip, split=parse_split(clip.split)) if clip.split else clip


def _ids_from_media(table: Table, starts: Sequence[float | None]) -> list[str | None]:
    """The file's name, its whole path where names collide, and the start where rows share it."""
    paths = [cell and cell.replace("\\", "/") for cell in table.text("media")]
    stems = {path: path and Path(path).stem for path in paths}
    names = [stems[path] for path in paths] if len(set(stems.values())) == len(stems) else paths
    if len(set(names)) == len(names):
        return names
    return [name and f"{name}@{start or 0:.10g}" for name, start in zip(names, starts, strict=True)]


def _folds(table: Table) -> list[int | None]:
    if not table.holds_numbers("fold"):
        cells = [cell and cell.casefold() for cell in table.text("fold")]
        names = sorted(set(filter(None, cells)))
        return [names.index(cell) if cell else None for cell in cells]
    folds = table.numbers("fold")
    for row, fold in enumerate(folds):
        if not np.isnan(fold) and not fold.is_integer():
            raise table.fault(row, f"fold {fold:g} is not a whole number; correct it.")
    return [None if np.isnan(fold) else int(fold) for fold in folds]


def _paths(table: Table, column: str, *, check: bool = True) -> list[Path | None]:
    """A column of paths, which are relative to the table."""
    folder = table.path.absolute().parent
    paths = [folder / cell.replace("\\", "/") if cell else None for cell in table.text(column)]
    for row, path in enumerate(paths):
        if check and path and not path.is_file():
            raise table.fault(row, f"there is no file {path}; correct column {column!r}.")
    return paths


def _textgrid_column(table: Table) -> str | None:
    """Word times come from whichever column names TextGrids."""
    for column in map(column_key, table.columns):
        if column != "annotations" and is_textgrid(next(filter(None, table.text(column)), "")):
            return column
    return None


def _with_words(
    clips: Sequence[Clip], grids: Sequence[Path | None]
) -> tuple[list[Clip], dict[int, list[Word]]]:
    """The clips with what their TextGrids say as their transcripts, and the words by row."""
    clips, words, read = list(clips), {}, lru_cache(1)(read_textgrid)
    for row, (clip, path) in enumerate(zip(clips, grids, strict=True)):
        if path:
            stretch = clip.start or 0.0, np.inf if clip.end is None else clip.end
            words[row] = read(path).within(*stretch)
            clips[row] = replace(clip, transcript=read(path).transcript(*stretch))
    return clips, words


def _archive(path: Path, clips: Sequence[Clip]) -> Callable[[str], Stream | None]:
    """Looks an id up in an `.npz` archive, or among the recordings of one openSMILE file."""
    is_smile = opensmile.recognises(read_head(path))
    archive = opensmile.read_instances(path) if is_smile else Archive(path)
    lacking = [clip.id for clip in clips if clip.id not in archive]
    if lacking and len(lacking) == len(clips):
        raise MienError(f"{path} has no array for any id, such as {lacking[0]!r}; key it by id.")
    if lacking:
        logger.warning("%s has no array for %d clips, such as %r.", path, len(lacking), lacking[0])
    if isinstance(archive, Archive):
        return lambda id_: array_stream(archive[id_]) if id_ in archive else None
    return archive.get


def _labels(table: Table, request: Request) -> tuple[Task | None, Floats | None]:
    if not request.targets:
        return None, None
    in_table = [bool(rater_columns(table, target)) for target in request.targets]
    if any(in_table) or "annotations" not in table:
        return encode(
            {name: _column(table, name, request.kind) for name in request.targets}, request.kind
        )
    return frame_task(request.targets, request.kind), None


def _column(table: Table, target: str, kind: Kind | None) -> Column:
    if target not in table or kind == "regression":
        return mean_rating(table, target)
    if not table.holds_numbers(target):
        return table.text(target)
    try:
        return table.numbers(target)
    except MienError:
        if kind != "classes":
            raise
        return table.text(target)


def _check_classes_are_trained(
    table: Table, clips: Sequence[Clip], task: Task, labels: Floats
) -> None:
    """A class that only the held-out clips have is nearly always a typing slip."""
    training = np.array([clip.split == "train" for clip in clips], bool)
    if task.kind != "classes" or not training.any():
        return
    for target, column in zip(task.targets, labels.T, strict=True):
        unseen = ~np.isin(column, column[training]) & ~np.isnan(column)
        if unseen.any():
            row = int(unseen.argmax())
            raise table.fault(
                row,
                f"class {target.classes[int(column[row])]!r} of {target.name!r} is in no training"
                " row; correct it, or add training clips of it.",
            )
