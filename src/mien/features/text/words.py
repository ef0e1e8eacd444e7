"""What counts as a word of a transcript."""

import unicodedata

_PLAIN_MARKS = str.maketrans("’‘ʼ‐‑", "'''--")
# Scripts that are written without spaces: each of their characters counts as a word.
_UNSPACED = ("CJK UNIFIED", "CJK COMPATIBILITY IDEOGRAPH", "HIRAGANA", "KATAKANA")


def split_words(transcript: str) -> list[str]:
    """The words of a transcript as typed, without the punctuation around them.

    "Don't", "well-known", "3.5" and "1,000" are each one word; "no,thanks" and "so--yes" are two.
    """
    text = unicodedata.normalize("NFC", transcript).translate(_PLAIN_MARKS)
    padded = f" {text} "
    spaced = "".join(map(_keep_or_space, padded, text, padded[2:]))
    return spaced.split()


def _keep_or_space(before: str, character: str, after: str) -> str:
    if _is_letter(character):
        unspaced = unicodedata.name(character, "").startswith(_UNSPACED)
        return f" {character} " if unspaced else character
    joins_letters = character in "'-\u200c\u200d" and _is_letter(before) and _is_letter(after)
    joins_digits = character in ".,:" and before.isdigit() and after.isdigit()
    return character if joins_letters or joins_digits else " "


def _is_letter(character: str) -> bool:
    """Letters and digits, and the combining marks that Hindi or Arabic write vowels with."""
    return unicodedata.category(character)[0] in "LNM"
