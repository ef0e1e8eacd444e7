"""LSTM and GRU through torch's own operators, which use cuDNN on a GPU."""

import torch

from mien.nn.portable import Packing
from mien.nn.ragged import Ragged
from mien.nn.sweep import Sweep, Trace


def scan(sweep: Sweep, ragged: Ragged) -> Trace:
    """Run a sweep that has no peepholes."""
    packing = Packing(ragged, sweep.reverse)
    rows, sizes = sweep.rows[packing.rows], torch.from_numpy(packing.batch_sizes)
    state = [part[packing.clips][None] for part in sweep.state]
    # cuDNN reads the weights from one buffer, and torch warns if it has to make that itself.
    apart = sweep.weights[:4]
    pieces = torch.cat([w.flatten() for w in apart]).split([w.numel() for w in apart])
    weights = [piece.view_as(w) for piece, w in zip(pieces, apart, strict=True)]
    # With biases, one layer, no dropout, one direction. Only training mode allows a backward pass.
    options = True, 1, 0.0, torch.is_grad_enabled(), False
    if len(state) == 2:
        output, *state = torch.lstm(rows, sizes, state, weights, *options)
    else:
        output, *state = torch.gru(rows, sizes, state[0], weights, *options)
    return Trace(output[packing.rows_back], None, [part[0, packing.clips_back] for part in state])
