"""What every backend computes: one direction of one layer, over a ragged batch."""

from typing import NamedTuple

from torch import Tensor


class Weights(NamedTuple):
    """In torch's layout: gates i, f, g, o for an LSTM, and r, z, n for a GRU."""

    input: Tensor  # (gates * H, D)
    hidden: Tensor  # (gates * H, H)
    input_bias: Tensor
    hidden_bias: Tensor
    peephole: Tensor | None = None  # (3, H), for i, f and o


class Sweep(NamedTuple):
    rows: Tensor  # (N, D)
    state: list[Tensor]  # h, and an LSTM's c, each (B, H)
    weights: Weights
    reverse: bool


class Trace(NamedTuple):
    output: Tensor  # (N, H)
    cells: Tensor | None  # (N, H), if the cell has them and the backend keeps them
    state: list[Tensor]  # after each clip's last step
