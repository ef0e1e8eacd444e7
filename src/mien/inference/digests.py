"""How a model knows its training clips again, without holding their names or contents."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from mien.corpus import Corpus
from mien.corpus.stream import Flags, Floats, Indices

_COLUMNS = 8


def id_digests(ids: Iterable[str]) -> list[str]:
    return [_digest(ascii(id_).encode(), 6) for id_ in ids]


def clip_digests(corpus: Corpus) -> list[str]:
    """Of each clip's id and first step, and then of its middle and last steps."""
    starts, lengths = corpus.starts, corpus.lengths
    later = np.hstack([_at(corpus, starts + lengths // 2), _at(corpus, starts + lengths - 1)])
    return [
        _digest(ascii(id_).encode() + first.tobytes(), 6) + _digest(rest.tobytes(), 2)
        for id_, first, rest in zip(corpus.clips["id"], _at(corpus, starts), later, strict=True)
    ]


def among(corpus: Corpus, digests: Sequence[str]) -> Flags:
    """Which clips have one of these `clip_digests`. Format 1 stored only their first part."""
    known, length = set(digests), len(digests[0])
    return np.array([digest[:length] in known for digest in clip_digests(corpus)], bool)


def _at(corpus: Corpus, steps: Indices) -> Floats:
    return np.hstack([own.values[steps, :_COLUMNS] for own in corpus.modalities.values()])


def _digest(content: bytes, size: int) -> str:
    return hashlib.blake2b(content, digest_size=size).hexdigest()
