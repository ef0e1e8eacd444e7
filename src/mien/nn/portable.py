"""The cells in plain torch, for any device and precision. The fast kernels must agree with them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from mien.nn.ragged import Ragged


class Weights(NamedTuple):
    """One direction of one layer, in torch's layout: gates i, f, g, o, or r, z, n."""

    input: Tensor  # (gates * H, D)
    hidden: Tensor  # (gates * H, H)
    input_bias: Tensor
    hidden_bias: Tensor
    peephole: Tensor | None = None  # (3, H), for i, f and o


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


def scan(
    rows: Tensor, ragged: Ragged, state: list[Tensor], weights: Weights, reverse: bool
) -> tuple[list[Tensor], list[Tensor]]:
    """Run one direction. Returns each part of the state at every row (N, H), and at the end."""
    cell = lstm if len(state) == 2 else gru
    order = np.argsort(-ragged.lengths, kind="stable")
    step, rank = np.nonzero(np.arange(ragged.lengths.max())[:, None] < ragged.lengths[order])
    clip = order[rank]
    visit = ragged.offsets[clip + 1] - 1 - step if reverse else ragged.offsets[clip] + step
    projected = linear(rows[visit], weights.input, weights.input_bias)
    state, history = [part[order] for part in state], []
    for x in projected.split(np.bincount(step).tolist()):
        state = cell(x, [part[: len(x)] for part in state], weights)
        history.append(state)
    parts = [torch.cat(part)[np.argsort(visit)] for part in zip(*history, strict=True)]
    end = ragged.offsets[:-1] if reverse else ragged.offsets[1:] - 1
    return parts, [part[end] for part in parts]
