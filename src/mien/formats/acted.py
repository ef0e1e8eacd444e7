"""What RAVDESS and CREMA-D share: a folder of acted sentences, labelled by their file names."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mien.corpus.clip import Clip
from mien.corpus.labels import encode
from mien.corpus.source import Record, Source

logger = logging.getLogger(__name__)

# From the fullest to the poorest copy of a performance.
_SUFFIXES = (".mp4", ".flv", ".mkv", ".mov", ".avi", ".webm", ".wav", ".flac", ".ogg", ".mp3")


def holds(folder: Path, pattern: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(path.stem) for path in _recordings(folder))


def find(folder: Path, pattern: re.Pattern[str]) -> list[tuple[re.Match[str], Path]]:
    """The recordings under `folder` whose names fit, videos first."""
    paths = sorted(_recordings(folder), key=lambda path: (_SUFFIXES.index(path.suffix), path))
    found = [(pattern.fullmatch(path.stem), path) for path in paths]
    if others := [path for name, path in found if name is None]:
        logger.warning(
            "%d recordings are left out, as their names give no label; one is %s.",
            len(others),
            others[0],
        )
    return [(name, path.absolute()) for name, path in found if name is not None]


def source(name: str, copies: Sequence[tuple[Clip, str]]) -> Source:
    """From clips with their emotions, of which the first with each id is kept."""
    kept = {clip.id: (clip, emotion) for clip, emotion in reversed(copies)}
    clips, emotions = zip(*(kept[id_] for id_ in sorted(kept)), strict=True)
    task, labels = encode({"emotion": emotions})
    return Source(clips, lambda: (Record() for _ in clips), task, labels, name)


def _recordings(folder: Path) -> Iterator[Path]:
    paths = folder.rglob("*")
    return (path for path in paths if path.suffix in _SUFFIXES and not path.name.startswith("."))
