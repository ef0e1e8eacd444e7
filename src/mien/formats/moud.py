"""MOUD (Pérez-Rosas et al., 2013): a transcript of rated utterances for each video."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from mien.corpus.clip import Clip
from mien.corpus.labels import encode
from mien.corpus.source import Record, Source
from mien.errors import MienError
from mien.formats.request import Request
from mien.formats.sheets import read_head
from mien.formats.table_reading import read_table
from mien.formats.tables import Table, column_key

logger = logging.getLogger(__name__)

_CLASSES = {-1.0: "negative", 1.0: "positive"}
_SUFFIXES = (".wav", ".avi", ".flv", ".mov", ".mkv", ".webm", ".mp4")
"""Where a video comes in several forms, the later one is used."""


def recognises(path: Path) -> bool:
    return any(_transcripts(path))


def read(folder: Path, request: Request) -> Source:
    found = (path for suffix in _SUFFIXES for path in folder.rglob(f"*{suffix}"))
    videos = {path.stem: str(path.absolute()) for path in found}
    transcripts = sorted(_transcripts(folder))
    if lacking := [path for path in transcripts if path.stem not in videos]:
        logger.warning("%d transcripts, such as %s, have no video.", len(lacking), lacking[0])
    rated = [pair for path in transcripts for pair in _utterances(path, videos.get(path.stem))]
    if request.kind == "regression":
        task, labels = encode({"sentiment": np.array([rating for _, rating in rated])})
    else:  # Papers score positive against negative.
        rated = [(clip, rating) for clip, rating in rated if rating != 0]
        task, labels = encode({"sentiment": [_CLASSES.get(rating) for _, rating in rated]})
    logger.warning("MOUD's own split is not published, so mien makes one, by video.")
    clips = [clip for clip, _ in rated]
    return Source(clips, lambda: (Record() for _ in clips), task, labels, "moud")


def _transcripts(folder: Path) -> Iterator[Path]:
    tables = (path for path in folder.rglob("[!.]*.csv") if path.is_file())
    return (path for path in tables if read_head(path).lstrip('"').startswith("#starttime"))


def _utterances(path: Path, media: str | None) -> Iterator[tuple[Clip, float]]:
    table, video = read_table(path, keys={"starttime"}), path.stem
    starts, ends = table.seconds("#starttime").tolist(), table.seconds("#endtime").tolist()
    texts = table.text(_column(table, "transcription", "speech"))
    ratings = table.numbers(_column(table, "sentiment")).tolist()
    for row, (start, end, text, rating) in enumerate(
        zip(starts, ends, texts, ratings, strict=True)
    ):
        if not 0 <= start < end < np.inf:
            raise table.fault(row, f"it runs from {start:g} to {end:g} s; correct the times.")
        if rating not in (-1, 0, 1) and not np.isnan(rating):
            raise table.fault(row, f"its sentiment is {rating:g}; give -1, 0 or 1.")
        clip = Clip(f"{video}[{row}]", speaker=video, group=video, media=media)
        yield replace(clip, start=start, end=end, transcript=text), rating


def _column(table: Table, *beginnings: str) -> str:
    for name in table.columns:
        if column_key(name).startswith(beginnings):
            return name
    raise MienError(f"{table.path} has no `{beginnings[0]}` column; check its header.")
