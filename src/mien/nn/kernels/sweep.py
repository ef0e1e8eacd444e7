"""One direction of one layer: the large products around the time loop."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mien.nn import threads
from mien.nn.kernels import loops
from mien.nn.kernels.compiler import Indices, Matrix, Row, empty, repeated
from mien.nn.kernels.products import multiply, packed


class Inputs(NamedTuple):
    """A plain LSTM's peepholes are zero. A GRU ignores them, and `c`."""

    rows: Matrix
    h: Matrix
    c: Matrix
    input_weight: Matrix
    hidden_weight: Matrix
    input_bias: Row
    hidden_bias: Row
    peephole: Matrix


class Schedule:
    """The clips of a batch, longest first."""

    def __init__(self, lengths: Indices) -> None:
        self.order = np.argsort(-lengths, kind="stable")
        self.rank = np.argsort(self.order)
        self.lengths = lengths[self.order]
        lasts = lengths.cumsum()[self.order] - 1
        self.firsts = {1: lasts - self.lengths + 1, -1: lasts}  # by the direction of travel

    def shares(self, count: int) -> list[slice]:
        """At most `count` runs of clips, with about as many steps in each."""
        if count == 1:
            return [slice(None)]
        middles = self.lengths.cumsum() - self.lengths / 2
        cuts = middles.searchsorted(np.arange(count + 1) * self.lengths.sum() / count).tolist()
        return [slice(start, end) for start, end in pairwise(cuts) if start < end]


def forward(x: Inputs, clips: Schedule, stride: int, workers: int) -> list[Matrix]:
    """The output and cells at each row, the final h and c, and the gates for `backward`."""
    steps, (width, size) = len(x.rows), x.hidden_weight.shape
    gates = multiply(x.rows, x.input_weight.T, repeated(x.input_bias, steps), workers)
    output, cells = empty(steps, size), empty(steps, size)
    h, c = x.h.take(clips.order, 0), x.c.take(clips.order, 0)
    per_clip = clips.firsts[stride], clips.lengths, h, c
    weights = packed(x.hidden_weight.T), repeated(x.hidden_bias, loops.GROUP), x.peephole.ravel()
    shared = stride, *weights, gates, output, cells
    threads.run([
        partial(loops.forward, *(a[share] for a in per_clip), *shared, empty(loops.GROUP, width))
        for share in clips.shares(threads.worthwhile(steps * width * size, workers))
    ])  # fmt: skip
    return [output, cells, h.take(clips.rank, 0), c.take(clips.rank, 0), gates]


def backward(
    x: Inputs,
    saved: list[Matrix],
    gradients: list[Matrix],
    rows_wanted: bool,
    clips: Schedule,
    stride: int,
    workers: int,
) -> Inputs:
    """The gradient of each input. That of the rows is left empty unless it is wanted.

    `saved` is the gates, output and cells; `gradients` is those of output, cells, h and c.
    """
    steps, (width, size) = len(x.rows), x.hidden_weight.shape
    # An LSTM's gates have one gradient. A GRU's have one for the input, then one for h.
    breadth = width if width == 4 * size else 2 * width
    d_gates, h_before = empty(steps, breadth + 16)[:, :breadth], empty(steps, size)
    h, c, d_h, d_c = (a.take(clips.order, 0) for a in (x.h, x.c, *gradients[2:]))
    d_bias, d_peephole = (np.zeros((len(h), n), np.float32) for n in (breadth, 3 * size))
    per_clip = clips.firsts[stride], clips.lengths, h, c, d_h, d_c, d_bias, d_peephole
    weights = packed(x.hidden_weight), x.peephole.ravel()
    shared = stride, *weights, *saved, *gradients[:2], d_gates, h_before
    threads.run([
        partial(loops.backward, *(a[share] for a in per_clip), *shared, empty(loops.GROUP, breadth))
        for share in clips.shares(threads.worthwhile(steps * width * size, workers))
    ])  # fmt: skip

    def product(a: Matrix, b: Matrix) -> Matrix:
        return multiply(a, b, repeated(np.zeros(b.shape[1], np.float32), len(a)), workers)

    d_input, d_hidden = d_gates[:, :width], d_gates[:, -width:]
    return Inputs(
        rows=product(d_input, x.input_weight) if rows_wanted else empty(0, 0),
        h=d_h.take(clips.rank, 0),
        c=d_c.take(clips.rank, 0),
        input_weight=product(d_input.T, x.rows),
        hidden_weight=product(d_hidden.T, h_before),
        input_bias=d_bias[:, :width].sum(0),
        hidden_bias=d_bias[:, -width:].sum(0),
        peephole=d_peephole.sum(0).reshape(3, size),
    )
