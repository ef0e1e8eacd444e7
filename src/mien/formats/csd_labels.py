"""The labelled segments of a folder of `.csd` files."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mien.corpus.stream import Floats
from mien.errors import MienError
from mien.formats.csd_file import CsdFile
from mien.formats.published import MOSEI_EMOTIONS, POM_TRAITS, corpus_named_in

logger = logging.getLogger(__name__)

_PERSONALITY = (*POM_TRAITS[:10], "lazy", *POM_TRAITS[10:14], "humorous")
_COLUMNS: dict[tuple[str | None, int], tuple[str, ...]] = {
    ("mosei", 7): ("sentiment", *MOSEI_EMOTIONS),
    ("pom", 16): _PERSONALITY,
    ("pom", 18): ("sentiment", *_PERSONALITY, "persuasive"),
}
_ROOTS = {("Opinion Segment Labels", 1): "mosi", ("All Labels", 7): "mosei"}
_SPELLINGS = {"humerous": "humorous", "persuasion": "persuasive"}


@dataclass(frozen=True)
class Segment:
    id: str
    key: str
    """Where the files keep it: under its video, or under its own id once the SDK aligned them."""
    video: str
    start: float
    end: float
    labels: Floats


def corpus_of(file: CsdFile) -> str | None:
    """The published corpus whose labels these are."""
    named = corpus_named_in([str(file.metadata("dataset name")), file.title])
    return named or _ROOTS.get((file.root_name, file.width))


def read_segments(files: Sequence[CsdFile], corpus: str | None) -> tuple[list[str], list[Segment]]:
    """The label names, and the first file's segments, each video's in the order of time."""
    names: list[str] = []
    used = []
    for file in files:
        own = _names(file, corpus)
        if set(own).isdisjoint(names):
            names += own
            used.append(file)
        else:
            logger.warning("%s is left out, as %s has its labels.", file.path, used[0].path.name)
    segments = [segment for key in files[0].keys for segment in _segments(used, key)]
    timed = [segment for segment in segments if -np.inf < segment.start < segment.end < np.inf]
    if len(timed) < len(segments):
        empty = len(segments) - len(timed)
        logger.warning(
            "%d segments of %s are left out, as they have no length.", empty, used[0].path
        )
    return names, sorted(timed, key=lambda segment: (segment.video, segment.start))


def _segments(files: Sequence[CsdFile], key: str) -> list[Segment]:
    labels, intervals = files[0].numbers(key)
    for file in files[1:]:
        more, own = file.numbers(key)
        if not len(own):
            more = np.full((len(labels), file.width), np.nan, np.float32)
        elif own.shape != intervals.shape or not np.allclose(own, intervals, atol=0.01):
            raise MienError(
                f"{file.path} and {files[0].path.name} label different segments of {key!r};"
                " keep one of them in the folder."
            )
        labels = np.hstack([labels, more])
    video = re.sub(r"(\[\d+\])+$", "", key)
    is_aligned = video != key and len(labels) == 1
    return [
        Segment(key if is_aligned else f"{key}[{row}]", key, video, start, end, labels[row])
        for row, (start, end) in enumerate(intervals.tolist())
    ]


def _names(file: CsdFile, corpus: str | None) -> Sequence[str]:
    """The documented columns, in the file's own order if it gives one."""
    own = [_SPELLINGS.get(name, name.replace(" ", "_")) for name in file.columns or ()]
    if documented := _COLUMNS.get((corpus, file.width)):
        return own if set(own) == set(documented) else documented
    if file.width == 1 and corpus in ("mosi", "mosei", "pom"):
        return ["persuasive" if "persua" in file.title else "sentiment"]
    if len(set(own)) == file.width:
        return own
    logger.warning("%s does not name its labels, so they are numbered.", file.path)
    return [f"label_{column}" for column in range(file.width)]
