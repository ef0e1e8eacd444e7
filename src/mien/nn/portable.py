"""The cells in plain torch, for any device and precision. The fast kernels must agree with them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from mien.nn.ragged import Ragged
from mien.nn.sweep import Sweep, Trace, Weights


def lstm(x: Tensor, state: list[Tensor], weights: Weights) -> list[Tensor]:
    """One step from the projected input `x`. The output gate peeps at the new cell (Graves)."""
    h, c = state
    i, f, g, o = (x + linear(h, weights.hidden, weights.hidden_bias)).chunk(4, 1)
    if weights.peephole is not None:
        i, f = i + weights.peephole[0] * c, f + weights.peephole[1] * c
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    if weights.peephole is not None:
        o = o + weights.peephole[2] * c
    return [o.sigmoid() * c.tanh(), c]


def gru(x: Tensor, state: list[Tensor], weights: Weights) -> list[Tensor]:
    (h,) = state
    x_r, x_z, x_n = x.chunk(3, 1)
    h_r, h_z, h_n = linear(h, weights.hidden, weights.hidden_bias).chunk(3, 1)
    r, z = (x_r + h_r).sigmoid(), (x_z + h_z).sigmoid()
    n = (x_n + r * h_n).tanh()
    return [n + z * (h - n)]


class Packing:
    """The order in which torch packs sequences: step by step, with the longest clips first."""

    def __init__(self, ragged: Ragged, reverse: bool) -> None:
        clips = np.argsort(-ragged.lengths, kind="stable")
        step, rank = np.nonzero(np.arange(ragged.lengths.max())[:, None] < ragged.lengths[clips])
        starts, ends = ragged.offsets[:-1], ragged.offsets[1:] - 1
        rows = ends[clips[rank]] - step if reverse else starts[clips[rank]] + step
        self.batch_sizes = np.bincount(step)
        self.clips, self.clips_back = ragged.tensor(clips), ragged.tensor(np.argsort(clips))
        self.rows, self.rows_back = ragged.tensor(rows), ragged.tensor(np.argsort(rows))
        self.last_rows = ragged.tensor(starts if reverse else ends)


def scan(sweep: Sweep, ragged: Ragged) -> Trace:
    """Run a sweep as a loop over steps."""
    rows, state, weights, reverse = sweep
    cell, packing = lstm if len(state) == 2 else gru, Packing(ragged, reverse)
    projected = linear(rows[packing.rows], weights.input, weights.input_bias)
    state, history = [part[packing.clips] for part in state], []
    for x in projected.split(packing.batch_sizes.tolist()):
        state = cell(x, [part[: len(x)] for part in state], weights)
        history.append(state)
    parts = [torch.cat(part)[packing.rows_back] for part in zip(*history, strict=True)]
    cells = parts[1] if cell is lstm else None
    return Trace(parts[0], cells, [part[packing.last_rows] for part in parts])
