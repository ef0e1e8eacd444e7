"""LSTM, peephole LSTM and GRU layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from mien.nn import portable
from mien.nn.ragged import Ragged

State = Any


@dataclass
class Run:
    output: Tensor
    state: State
    cells: Tensor


class Recurrent(nn.Module):
    gates: ClassVar[int]
    has_peepholes: ClassVar[bool] = False

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        bidirectional: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bidirectional, self.dropout = bidirectional, dropout
        self.directions = 2 if bidirectional else 1
        self._names: list[list[str]] = []
        width, bound = self.gates * hidden_size, hidden_size**-0.5
        for layer in range(num_layers):
            shapes = {
                "weight_ih": (width, self.directions * hidden_size if layer else input_size),
                "weight_hh": (width, hidden_size),
                "bias_ih": (width,),
                "bias_hh": (width,),
            }
            if self.has_peepholes:
                shapes["weight_ch"] = (3, hidden_size)
            for suffix in ("", "_reverse")[: self.directions]:
                self._names.append([f"{name}_l{layer}{suffix}" for name in shapes])
                for name, shape in zip(self._names[-1], shapes.values(), strict=True):
                    setattr(self, name, nn.Parameter(torch.empty(shape).uniform_(-bound, bound)))

    def weights(self, layer: int, direction: int = 0) -> portable.Weights:
        names = self._names[layer * self.directions + direction]
        return portable.Weights(*(getattr(self, name) for name in names))

    def forward(
        self, x: Tensor, state: State | None = None, lengths: ArrayLike | None = None
    ) -> tuple[Tensor, State]:
        ragged = Ragged(np.full(len(x), x.shape[1]) if lengths is None else lengths, x.device)
        run = self.run(ragged.unpad(x), ragged, state)
        output = ragged.pad(run.output)
        return nn.functional.pad(output, (0, 0, 0, x.shape[1] - output.shape[1])), run.state

    def run(self, rows: Tensor, ragged: Ragged, state: State | None = None) -> Run:
        if state is None:
            zeros = rows.new_zeros(len(self._names), len(ragged), self.hidden_size)
            state = (zeros, zeros) if self.gates == 4 else zeros
        start, ends = state if self.gates == 4 else (state,), []
        for layer in range(self.num_layers):
            if layer:
                rows = nn.functional.dropout(rows, self.dropout, self.training)
            steps = []
            for d in range(self.directions):
                first = [part[layer * self.directions + d] for part in start]
                parts, end = portable.scan(rows, ragged, first, self.weights(layer, d), d == 1)
                steps.append(parts)
                ends.append(end)
            joined = [torch.cat(part, 1) for part in zip(*steps, strict=True)]
            rows = joined[0]
        final = tuple(torch.stack(part) for part in zip(*ends, strict=True))
        return Run(rows, final if self.gates == 4 else final[0], joined[-1])


class LSTM(Recurrent):
    gates = 4


class PeepholeLSTM(LSTM):
    has_peepholes = True


class GRU(Recurrent):
    gates = 3


def run_together(
    layers: Sequence[Recurrent],
    inputs: Sequence[Tensor],
    ragged: Ragged,
    states: Sequence[State | None] | None = None,
) -> list[Run]:
    states = states or [None] * len(layers)
    return [a.run(x, ragged, s) for a, x, s in zip(layers, inputs, states, strict=True)]
