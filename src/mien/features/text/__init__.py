"""Words: what is said, when, and as which vectors."""

from mien.features.text.words import split_words

__all__ = ["split_words"]
