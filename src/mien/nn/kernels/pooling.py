"""Reductions over time, in which clip b is the rows from `offsets[b]` up to `offsets[b + 1]`."""

import math

from mien.nn.kernels.compiler import Indices, Matrix, kernel
from mien.nn.kernels.simd import LANES
from mien.nn.kernels.vector import broadcast, exp, if_less, load, store

_BLOCK = 1024  # steps that are summed apart, as one float32 total would drift over a long clip


@kernel
def total(offsets: Indices, rows: Matrix, out: Matrix) -> None:
    for b in range(len(out)):
        clip = rows[offsets[b] : offsets[b + 1]]
        for j in range(0, rows.shape[1], LANES):
            count, so_far = rows.shape[1] - j, broadcast(0)
            for first in range(0, len(clip), _BLOCK):
                block = broadcast(0)
                for t in range(first, min(first + _BLOCK, len(clip))):
                    block = block + load(clip[t], j, count)
                so_far = so_far + block
            store(out[b], j, count, so_far)


@kernel
def argmax(offsets: Indices, rows: Matrix, out: Matrix) -> None:
    """The step of each channel's maximum within its clip, as a float. NaN counts as infinite."""
    for b in range(len(out)):
        clip = rows[offsets[b] : offsets[b + 1]]
        for j in range(0, rows.shape[1], LANES):
            count, best, step = rows.shape[1] - j, broadcast(-math.inf), broadcast(0)
            for t in range(len(clip)):
                x = load(clip[t], j, count)
                x = if_less(x, math.inf, x, math.inf)
                best, step = if_less(best, x, x, best), if_less(best, x, t, step)
            store(out[b], j, count, step)


@kernel
def softmax(offsets: Indices, rows: Matrix, out: Matrix) -> None:
    for b in range(len(offsets) - 1):
        clip = range(offsets[b], offsets[b + 1])
        for j in range(0, rows.shape[1], LANES):
            count, top, so_far = rows.shape[1] - j, broadcast(-math.inf), broadcast(0)
            for t in clip:
                top = if_less(top, load(rows[t], j, count), load(rows[t], j, count), top)
            for t in clip:
                power = exp(load(rows[t], j, count) - top)
                store(out[t], j, count, power)
                so_far = so_far + power
            for t in clip:
                store(out[t], j, count, load(out[t], j, count) / so_far)
