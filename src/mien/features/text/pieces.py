"""Transcripts as windows of a tokenizer's pieces."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from mien.corpus.stream import Indices

LONGEST_WINDOW = 256


class Window(NamedTuple):
    """What a network sees at once."""

    pieces: Indices
    owners: Indices
    """Each piece's word, counted through all transcripts. The number after the last is no word."""


def split_windows(
    tokenizer: Any, transcripts: Sequence[Sequence[str]], size: int = LONGEST_WINDOW
) -> list[Window]:
    """`tokenizer` is a `tokenizers.Tokenizer`. A window shares a quarter with the next."""
    tokenizer.no_padding()
    tokenizer.enable_truncation(size, stride=size // 4)
    lowered = [[word.lower() for word in words] or [""] for words in transcripts]
    *firsts, nobody = accumulate(map(len, transcripts), initial=0)
    encodings = tokenizer.encode_batch(lowered, is_pretokenized=True)
    return [
        Window(
            np.array(window.ids, np.int64),
            np.array([nobody if w is None else first + w for w in window.word_ids], np.int64),
        )
        for first, encoding in zip(firsts, encodings, strict=True)
        for window in (encoding, *encoding.overflowing)
    ]
