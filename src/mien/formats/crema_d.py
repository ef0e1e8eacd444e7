"""A folder of CREMA-D recordings (Cao et al., 2014), read by their file names."""

import re
from pathlib import Path

from mien.corpus.clip import Clip
from mien.corpus.source import Source
from mien.formats import acted
from mien.formats.request import Request

_SENTENCES = {
    "DFA": "Don't forget a jacket.",
    "IEO": "It's eleven o'clock.",
    "IOM": "I'm on my way to the meeting.",
    "ITH": "I think I have a doctor's appointment.",
    "ITS": "I think I've seen this before.",
    "IWL": "I would like a new alarm clock.",
    "IWW": "I wonder what this is about.",
    "MTI": "Maybe tomorrow it will be cold.",
    "TAI": "The airplane is almost full.",
    "TIE": "That is exactly what happened.",
    "TSI": "The surface is slick.",
    "WSI": "We'll stop in a couple of minutes.",
}
# The emotion that the actor was asked for, under RAVDESS's name for it.
_EMOTIONS = {
    "ANG": "angry",
    "DIS": "disgust",
    "FEA": "fearful",
    "HAP": "happy",
    "NEU": "neutral",
    "SAD": "sad",
}
_NAME = re.compile(
    rf"(?P<actor>\d{{4}})_(?P<sentence>{'|'.join(_SENTENCES)})"
    rf"_(?P<emotion>{'|'.join(_EMOTIONS)})_(?:LO|MD|HI|XX?)"
)


def recognises(path: Path) -> bool:
    return acted.holds(path, _NAME)


def read(folder: Path, _: Request) -> Source:
    found = acted.find(folder, _NAME)
    return acted.source("crema-d", [(_clip(n, path), _EMOTIONS[n["emotion"]]) for n, path in found])


def _clip(name: re.Match[str], path: Path) -> Clip:
    # A level of X is a slip for XX, and must not make a second clip of one performance.
    id_ = re.sub("_X$", "_XX", name[0])
    return Clip(
        id_, speaker=name["actor"], media=str(path), transcript=_SENTENCES[name["sentence"]]
    )
