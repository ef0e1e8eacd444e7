"""HGMN's modality gate."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from mien.nn import threads
from mien.nn.arrays import Array, compiled, differentiable_gradients


def modality_gate(states: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Fuse each modality's states (…, C) into z (…, C). The weights (…, M) carry no gradient."""
    if compiled(*states) and all(h.ndim == 2 and h.shape == states[0].shape for h in states):
        return cast(tuple[Tensor, Tensor], _Gate.apply(*states))  # type: ignore[no-untyped-call]
    h = torch.stack(list(states), dim=-2)
    a = h.mean(-1)  # eq. 3
    s = a.softmax(-1)  # eq. 4
    return (h * s.unsqueeze(-1)).sum(-2), s.detach()  # eq. 5


class _Gate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *states: Tensor) -> tuple[Tensor, Tensor]:
        from mien.nn.kernels import gate

        steps, size = states[0].shape
        z, s = states[0].new_zeros(steps, size), states[0].new_empty(steps, len(states))
        h, (fused, weights) = _dense(*states), _dense(z, s)

        def work(rows: slice) -> None:
            gate.forward(tuple(x[rows] for x in h), fused[rows], weights[rows])

        threads.in_parts(work, steps, len(h) * fused.size)
        ctx.save_for_backward(z, s, *states)
        ctx.mark_non_differentiable(s)
        return z, s

    @staticmethod
    def backward(ctx: Any, d_z: Tensor, _d_s: Tensor) -> Any:
        from mien.nn.kernels import gate

        z, s, *states = ctx.saved_tensors
        if torch.is_grad_enabled():
            return tuple(differentiable_gradients(lambda *h: modality_gate(h), states, [d_z]))
        gradients = tuple(torch.empty_like(z) for _ in states)
        h, d_h, (fused, weights, d_fused) = _dense(*states), _dense(*gradients), _dense(z, s, d_z)

        def work(rows: slice) -> None:
            own, d_own = (tuple(x[rows] for x in side) for side in (h, d_h))
            gate.backward(own, fused[rows], weights[rows], d_fused[rows], d_own)

        threads.in_parts(work, len(fused), len(h) * fused.size)
        return gradients


def _dense(*tensors: Tensor) -> tuple[Array, ...]:
    return tuple(tensor.contiguous().numpy(force=True) for tensor in tensors)
