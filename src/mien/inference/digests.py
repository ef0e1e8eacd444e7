"""How a model knows its training clips again, without holding their names or contents."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from mien.corpus import Corpus
from mien.corpus.stream import Flags, Floats
from mien.manifests import crc32

_BYTES = 6
_COLUMNS = 8


def id_digests(ids: Iterable[str]) -> list[str]:
    return [_digest(ascii(id_).encode()) for id_ in ids]


def clip_digests(corpus: Corpus) -> list[str]:
    """Of each clip's id and first few values, and then of three whole steps."""
    steps = corpus.starts[:, None] + (corpus.lengths[:, None] - 1) * np.arange(3) // 2
    sums = [0] * len(corpus)
    for own in corpus.modalities.values():
        sums = [crc32(own.values.take(rows, 0), crc) for rows, crc in zip(steps, sums, strict=True)]
    return [f"{start}{crc:08x}" for start, crc in zip(_short_digests(corpus), sums, strict=True)]


def among(corpus: Corpus, digests: Sequence[str]) -> Flags:
    """Which clips have one of these `clip_digests`. Format 1 stored only their first part."""
    known = set(digests)
    if len(digests[0]) > 2 * _BYTES:
        return np.array([digest in known for digest in clip_digests(corpus)], bool)
    # Sparse or padded features start alike, and ids such as row numbers recur between corpora.
    firsts = _firsts(corpus)
    telling = firsts.any(axis=1) & ~pd.DataFrame(firsts).duplicated(keep=False).to_numpy()
    found = [digest in known for digest in _short_digests(corpus)]
    return np.asarray(np.logical_and(found, telling))


def _short_digests(corpus: Corpus) -> list[str]:
    clips = zip(corpus.clips["id"], _firsts(corpus), strict=True)
    return [_digest(ascii(id_).encode() + first.tobytes()) for id_, first in clips]


def _firsts(corpus: Corpus) -> Floats:
    return np.hstack([own.values[corpus.starts, :_COLUMNS] for own in corpus.modalities.values()])


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=_BYTES).hexdigest()
