"""The `face` modality from the user's own 68-point tracks."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mien.corpus import clocks
from mien.corpus.clip import Clip
from mien.corpus.source import Record, Source
from mien.corpus.stream import Layout, Seconds, Stream
from mien.errors import MienError
from mien.features.face import landmark_stream
from mien.formats.npy import Archive

logger = logging.getLogger(__name__)


def with_landmarks(source: Source, path: Path, rate: float | None) -> Source:
    """`path` holds an array (frames, 136) for each id."""
    archive = Archive(path)
    if untracked := [clip.id for clip in source.clips if clip.id not in archive]:
        if len(untracked) == len(source.clips):
            raise MienError(f"{path} has no track for {untracked[0]!r} or any other; key it by id.")
        logger.warning("%d clips, such as %r, are not in %s.", len(untracked), untracked[0], path)

    def face(clip: Clip, record: Record) -> Stream:
        tracks = archive[clip.id]
        clock = _clock(len(tracks), rate, clip, record)
        try:
            return landmark_stream(Stream(Layout.numbered(tracks.shape[1]), tracks, clock))
        except MienError as error:
            raise MienError(f"{clip.id!r} in {path}: {error}") from error

    def records() -> Iterator[Record]:
        for clip, record in zip(source.clips, source.records(), strict=True):
            made = {"face": face(clip, record)} if clip.id in archive else {}
            yield replace(record, streams={**record.streams, **made})

    return replace(source, records=records)


def _clock(frames: int, rate: float | None, clip: Clip, record: Record) -> Seconds | None:
    """Without a rate, the frames span the clip evenly, if anything tells how long it is."""
    start = clip.start or 0.0
    if rate:
        return clocks.at_rate(frames, rate, start)
    others = (stream.intervals for stream in record.streams.values() if len(stream))
    end = clip.end or max((clock[-1, 1] for clock in others if clock is not None), default=None)
    return None if end is None else clocks.evenly(frames, start, end)
