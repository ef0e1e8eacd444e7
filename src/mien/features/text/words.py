"""What counts as a word of a transcript."""

import unicodedata
from functools import lru_cache

_PLAIN_MARKS = str.maketrans("’‘ʼ‐‑", "'''--")
# Kept between two letters. Some transcribers mark a drawn-out sound with a colon, and Persian and
# Hindi spell with the two invisible characters.
_JOINERS = "'-.:&\u200c\u200d"
# Scripts that are written without spaces: each of their characters counts as a word.
_UNSPACED = ("CJK UNIFIED", "CJK COMPATIBILITY IDEOGRAPH", "HIRAGANA", "KATAKANA")


def split_words(transcript: str) -> list[str]:
    """The words of a transcript as typed, without the punctuation around them.

    "Don't", "well-known", "3.5" and "1,000" are each one word; "no,thanks" and "so--yes" are two.
    """
    return [word for token in transcript.split() for word in _split_token(token)]


@lru_cache(1 << 16)  # which also lets a large corpus's words share their strings
def _split_token(token: str) -> tuple[str, ...]:
    text = unicodedata.normalize("NFC", token).translate(_PLAIN_MARKS)
    text = "".join(f" {one} " if _is_unspaced(one) else one for one in text)
    padded = f" {text} "
    spaced = "".join(map(_keep_or_space, padded, text, padded[2:]))
    return tuple(spaced.split())


def _keep_or_space(before: str, character: str, after: str) -> str:
    joins_letters = character in _JOINERS and _is_letter(before) and _is_letter(after)
    joins_digits = character == "," and before.isdigit() and after.isdigit()
    return character if _is_letter(character) or joins_letters or joins_digits else " "


def _is_letter(character: str) -> bool:
    """Letters and digits, and the combining marks that Hindi or Arabic write vowels with."""
    return unicodedata.category(character)[0] in "LNM"


def _is_unspaced(character: str) -> bool:
    return unicodedata.name(character, "").startswith(_UNSPACED)
