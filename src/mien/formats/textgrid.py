"""Word times from Praat's TextGrid, long or short, as forced aligners write it."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mien.errors import MienError
from mien.formats.limits import reading
from mien.formats.sheets import read_text
from mien.formats.spoken import Spoken

Tier = list[tuple[float, float, str]]

# Praat reads only quoted texts and free-standing numbers; all else, such as `xmin =`, is comment.
_TOKEN = re.compile(r'"((?:[^"]++|"")*+)"|(?<![^\s=])([-+]?[\d.]++(?:[eE][-+]?\d++)?)(?!\S)')
_WORD_TIER = re.compile(r"(?i)word|^ort\b")
_PUNCTUATION = ' \t\r\n.,;:!?¿¡"'


def is_textgrid(name: str) -> bool:
    return name.lower().endswith(".textgrid")


def read_textgrid(path: Path) -> Spoken:
    """The tier that is named for words, or else the only one."""
    with reading(path, "a TextGrid"):
        try:
            tiers = _interval_tiers(read_text(path))
        except StopIteration:
            raise ValueError("it ends early") from None
    chosen = [name for name in tiers if _WORD_TIER.search(name)] or list(tiers)
    if len(chosen) != 1:
        raise MienError(
            f"{path} has the interval tiers {list(tiers)}; name exactly one of them `words`."
        )
    tidied = ((start, end, text.strip(_PUNCTUATION)) for start, end, text in tiers[chosen[0]])
    words = [word for word in tidied if word[2]]
    return Spoken.of([w[2] for w in words], np.reshape([w[:2] for w in words], (len(words), 2)))


def _interval_tiers(text: str) -> dict[str, Tier]:
    tokens = (found[2] or found[1].replace('""', '"') for found in _TOKEN.finditer(text))
    file_type, kind, _, _, count = _take(tokens, 5)
    if not file_type.startswith("ooTextFile") or kind != "TextGrid":
        raise ValueError("its header is not a TextGrid's")
    tiers = {}
    for _tier in range(int(count)):
        kind, name, _, _, size = _take(tokens, 5)
        entries = [_take(tokens, 3 if kind == "IntervalTier" else 2) for _ in range(int(size))]
        if kind == "IntervalTier":
            tiers[name] = [(float(start), float(end), word) for start, end, word in entries]
    return tiers


def _take(tokens: Iterator[str], count: int) -> list[str]:
    return [next(tokens) for _ in range(count)]
