"""The multi-view gated memory of the Memory Fusion Network."""

from typing import Any, cast

import torch
from torch import Tensor, nn

from mien.nn.arrays import as_array, compiled
from mien.nn.folding import fold
from mien.nn.layers import Dropout, Linear, product
from mien.nn.ragged import Ragged


class GatedMemory(nn.Module):
    """u_t = γ1 ⊙ u_(t−1) + γ2 ⊙ û_t, where each γ is the sigmoid of an MLP on [x_t; u_(t−1)].

    The two MLPs' first layers lie side by side, and x's share of them is out of the time loop.
    """

    def __init__(
        self, input_size: int, size: int, retain_size: int, update_size: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.from_input = Linear(input_size, retain_size + update_size)
        self.from_memory = nn.Linear(size, retain_size + update_size, bias=False)
        self.dropout = Dropout(dropout)
        self.retain = nn.Linear(retain_size, size)
        self.update = nn.Linear(update_size, size)

    def forward(self, x: Tensor, proposal: Tensor, ragged: Ragged) -> Tensor:
        """Each clip's last memory (B, size), from x (N, input_size) and û (N, size)."""
        drive = self.from_input(x)
        keep = self.dropout(torch.ones_like(drive))
        if compiled(drive, proposal):
            ragged.check(drive)
            ragged.check(proposal)
            weights = self.from_memory.weight, *self.retain.parameters(), *self.update.parameters()
            return cast(Tensor, _Remember.apply(ragged, drive, keep, proposal, *weights))  # type: ignore[no-untyped-call]
        rows = torch.cat([drive, keep, proposal], -1)
        return fold(self._step, rows, [self.from_memory.in_features], ragged)[0]

    def _step(self, row: Tensor, state: list[Tensor]) -> list[Tensor]:
        size, width = self.from_memory.in_features, self.from_memory.out_features
        (u,), (drive, keep, proposal) = state, row.split([width, width, size], -1)
        hidden, cut = (drive + self.from_memory(u)).relu() * keep, self.retain.in_features
        retain, update = self.retain(hidden[:, :cut]), self.update(hidden[:, cut:])
        return [retain.sigmoid() * u + update.sigmoid() * proposal]


class _Remember(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ragged: Ragged, *inputs: Tensor) -> Tensor:
        from mien.nn.kernels import memory, sweep

        ctx.save_for_backward(*inputs)
        ctx.clips = sweep.Schedule(ragged.lengths)
        x = memory.Inputs(*map(as_array, inputs))
        last, ctx.trail = memory.forward(x, ctx.clips, torch.get_num_threads())
        return torch.from_numpy(last)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Any:
        from mien.nn.kernels import memory

        x, trail = memory.Inputs(*map(as_array, ctx.saved_tensors)), ctx.trail
        d_drive, d_gates, d_proposal = memory.backward(
            x, trail, as_array(gradient), ctx.clips, torch.get_num_threads()
        )
        size, cut = x.retain_weight.shape
        d_bias = torch.from_numpy(d_gates).sum(0)
        return (
            None,
            torch.from_numpy(d_drive),
            None,
            torch.from_numpy(d_proposal),
            product(d_drive.T, trail.before),
            product(d_gates[:, :size].T, trail.hidden[:, :cut]),
            d_bias[:size],
            product(d_gates[:, size:].T, trail.hidden[:, cut:]),
            d_bias[size:],
        )
