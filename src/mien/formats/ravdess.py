"""A folder of RAVDESS recordings (Livingstone and Russo, 2018), read by their file names."""

import logging
import re
from pathlib import Path

from mien.corpus.clip import Clip
from mien.corpus.source import Source
from mien.formats import acted
from mien.formats.request import Request

logger = logging.getLogger(__name__)

_NAME = re.compile(
    r"0(?P<modality>[123])-"
    r"(?P<id>0[12]-0(?P<emotion>[1-8])-0[12]-0(?P<statement>[12])-0[12]-(?P<actor>\d\d))"
)
_EMOTIONS = ("neutral", "calm", "happy", "sad", "angry", "fearful", "disgust", "surprised")
_STATEMENTS = ("Kids are talking by the door.", "Dogs are sitting by the door.")
# A performance is published three times: with sound and video, sound alone, and video alone.
_PREFERENCE = "132"


def recognises(path: Path) -> bool:
    return acted.holds(path, _NAME)


def read(folder: Path, _: Request) -> Source:
    found = sorted(acted.find(folder, _NAME), key=lambda f: _PREFERENCE.index(f[0]["modality"]))
    both, video, sound = ({n["id"] for n, _ in found if n["modality"] == m} for m in "123")
    if apart := (video & sound) - both:
        logger.warning(
            "%d performances have sound and video only in separate files, so their faces are left"
            " out; add the files whose names start with 01.",
            len(apart),
        )
    copies = [(_clip(name, path), _EMOTIONS[int(name["emotion"]) - 1]) for name, path in found]
    return acted.source("ravdess", copies)


def _clip(name: re.Match[str], path: Path) -> Clip:
    transcript = _STATEMENTS[int(name["statement"]) - 1]
    return Clip(name["id"], speaker=f"actor{name['actor']}", media=str(path), transcript=transcript)
