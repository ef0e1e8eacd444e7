"""How a word may sound, in the English phones of the aligner's acoustic model."""

import re
from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from pathlib import Path

from anyascii import anyascii
from pocketsphinx import get_model_path

ANY_SPEECH = "+SPN+"
"""The acoustic model's phone for speech that it cannot make out."""

# The values that letters have in Spanish. Most romanised languages are close to them.
_SPELLING = {
    "ch": "CH", "sh": "SH", "th": "TH", "ph": "F", "ck": "K", "ll": "Y", "rr": "R",
    "que": "K EY", "qui": "K IY", "gue": "G EY", "gui": "G IY",
    "ce": "S EY", "ci": "S IY", "ge": "HH EY", "gi": "HH IY",
    "a": "AA", "b": "B", "c": "K", "d": "D", "e": "EY", "f": "F", "g": "G", "h": "", "i": "IY",
    "j": "HH", "k": "K", "l": "L", "m": "M", "n": "N", "o": "OW", "p": "P", "q": "K", "r": "R",
    "s": "S", "t": "T", "u": "UW", "v": "B", "w": "W", "x": "K S", "y": "IY", "z": "S",
}  # fmt: skip
_LETTERS = re.compile("|".join(sorted(_SPELLING, key=len, reverse=True)))
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
    " fifteen sixteen seventeen eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_POWERS = {10**9: "billion", 10**6: "million", 1000: "thousand", 100: "hundred"}
_MOST_PHONES = 60


def pronounce(word: str) -> list[str]:
    """The ways to say a word, each a string of phones; there is always at least one.

    The language is not known, so the dictionary's English stands beside a reading letter by
    letter, and the audio decides between them.
    """
    plain = anyascii(word).lower()
    parts = re.findall(r"[a-z']+|\d+", plain.replace(",", ""))
    if any(part.isdigit() for part in parts):
        spelled = [*(_read_parts(parts, reading) for reading in (_as_amount, _as_year)), ANY_SPEECH]
    else:
        spelled = [_read_parts(parts, _as_amount), _read_letters(plain)]
    ways = [" ".join(way.split()[:_MOST_PHONES]) for way in (*_look_up(plain), *spelled)]
    return list(dict.fromkeys(filter(None, ways))) or [ANY_SPEECH]


def _read_parts(parts: list[str], read_number: Callable[[str], list[str]]) -> str:
    words = [word for part in parts for word in (read_number(part) if part.isdigit() else [part])]
    return " ".join((_look_up(word) or [_read_letters(word)])[0] for word in words)


def _read_letters(word: str) -> str:
    return " ".join(_SPELLING[letters] for letters in _LETTERS.findall(word))


def _as_amount(digits: str) -> list[str]:
    if digits.startswith("0") or len(digits) > 12:
        return [_SMALL[int(digit)] for digit in digits]
    return _name(int(digits))


def _as_year(digits: str) -> list[str]:
    return (
        _as_amount(digits[:2]) + _as_amount(digits[2:]) if len(digits) == 4 else _as_amount(digits)
    )


def _name(number: int) -> list[str]:
    """A number in English words; none for zero."""
    for power, name in _POWERS.items():
        if number >= power:
            return [*_name(number // power), name, *_name(number % power)]
    if number >= 20:
        return [_TENS[number // 10 - 2], *_name(number % 10)]
    return [_SMALL[number]] if number else []


def _look_up(word: str) -> list[str]:
    """The dictionary's entries, whose lines read "word PHONES" and "word(2) PHONES"."""
    lines = _dictionary()
    found = lines[bisect_left(lines, f"{word} ") : bisect_left(lines, f"{word}!")]
    found += lines[bisect_left(lines, f"{word}(") : bisect_left(lines, f"{word})")]
    return [line.partition(" ")[2] for line in found]


@cache
def _dictionary() -> list[str]:
    return sorted(Path(get_model_path("en-us/cmudict-en-us.dict")).read_text("utf-8").splitlines())
