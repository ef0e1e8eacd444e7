"""Dropout whose mask is a hash of the seed and of each element's position."""

from functools import partial

import numpy as np

from mien.compiled import kernel
from mien.nn import threads
from mien.nn.arrays import Array

_COST = 16  # an element takes about as long as this many multiply-adds


def dropped(x: Array, rate: float, seed: int, workers: int) -> Array:
    """`x` with a share `rate` of its elements zeroed, and the others scaled up to make up."""
    out = np.empty(x.shape, np.float32)
    source, target = x.ravel(), out.ravel()
    share = -(-x.size // threads.worthwhile(_COST * x.size, workers))
    threads.run([
        partial(_drop, source[i : i + share], target[i : i + share], i, rate, seed)
        for i in range(0, x.size, share)
    ])  # fmt: skip
    return out


@kernel
def _drop(x: Array, out: Array, first: int, rate: float, seed: int) -> None:
    word = np.uint32  # numba widens every result, which would halve the lanes
    least, gain = word(rate * 2**32), np.float32(1 / (1 - rate))
    start, key = word(seed + first), word(seed >> 32)
    for i in range(len(x)):  # MurmurHash3's finaliser, keyed between its two rounds
        h = word(start + word(i))
        h = word(word(h ^ (h >> word(16))) * word(0x85EBCA6B))
        h = word(word(h ^ (h >> word(13)) ^ key) * word(0xC2B2AE35))
        out[i] = x[i] * (gain if word(h ^ (h >> word(16))) >= least else np.float32(0))
