"""Clips whose number and lengths are tensors, so that a trace holds for any of them."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import linear

from mien.inference.export.operators import recur, scan
from mien.nn import portable
from mien.nn.recorded import Recorded, Step
from mien.nn.sweep import Sweep, Trace


class Padded(Recorded):
    """Each clip has `steps` rows. Those beyond its length hold anything, and are never pooled."""

    def __init__(self, lengths: Tensor, steps: int | Tensor, bodies: list["Body"]) -> None:
        self.device, self._bodies = "cpu", bodies
        self.mask = torch.arange(steps) < lengths[:, None]  # type: ignore[arg-type]
        self._counts, clips = lengths, torch.arange(lengths.shape[0])
        self._last = clips * steps + lengths - 1
        self._clip = clips[:, None].expand_as(self.mask).flatten()

    def __len__(self) -> int:
        return len(self._counts)

    def pad(self, rows: Tensor, value: float = 0.0) -> Tensor:
        real = self.mask[(..., *[None] * (rows.ndim - 1))]
        return self._by_clip(rows).masked_fill(~real, value)

    def unpad(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1)

    def sum(self, rows: Tensor) -> Tensor:
        return self.pad(rows).sum(1)

    def previous(self, rows: Tensor) -> Tensor:
        clips = self._by_clip(rows)
        return self.unpad(torch.cat([torch.zeros_like(clips[:, :1]), clips[:, :-1]], 1))

    def scan(self, sweep: Sweep) -> Trace:
        """An exported model takes whole clips, so it starts from zeros and hands on no state."""
        rows, state, weights, reverse = sweep
        output = recur(self.pad(rows).transpose(0, 1), self._counts, weights, reverse)
        cells = None
        if len(state) == 2 and not reverse:
            # ONNX's LSTM keeps only its last cell. This loop is dropped unless a model reads it.
            projected = linear(rows, weights.input, weights.input_bias)
            sizes = [weights.hidden.shape[1]] * 2
            cells = self._history(partial(portable.lstm, weights=weights), projected, sizes)[1]
        return Trace(self.unpad(output.transpose(0, 1)), cells, state)

    def fold(self, step: Step, rows: Tensor, sizes: list[int]) -> list[Tensor]:
        return [self.last(part) for part in self._history(step, rows, sizes)]

    def _history(self, step: Step, rows: Tensor, sizes: list[int]) -> list[Tensor]:
        self._bodies.append(Body(step, int(rows.shape[1]), list(map(int, sizes))))
        history = scan(
            self.pad(rows).transpose(0, 1), self._bodies[-1].sizes, len(self._bodies) - 1
        )
        return list(self.unpad(history.transpose(0, 1)).split(self._bodies[-1].sizes, 1))

    def _by_clip(self, rows: Tensor) -> Tensor:
        return rows.reshape(self.mask.shape[0], self.mask.shape[1], *map(int, rows.shape[1:]))


class Body(torch.nn.Module):
    """One step of a loop, which is exported by itself. It returns the state, and a record of it."""

    def __init__(self, step: Step, width: int, sizes: list[int]) -> None:
        super().__init__()
        self.step, self.width, self.sizes = step, width, sizes

    def forward(self, *state_and_row: Tensor) -> tuple[Tensor, ...]:
        *state, row = state_and_row
        state = self.step(row, state)
        return *state, torch.cat(state, 1)
