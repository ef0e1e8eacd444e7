"""torch's Linear and Dropout, on the CPU kernels wherever those are faster."""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from mien.nn.arrays import Array, as_array, compiled

# Below these, calling a kernel costs more than it saves.
_FEWEST_MULTIPLY_ADDS = 4_000_000
_FEWEST_ELEMENTS = 10_000


class Linear(nn.Linear):
    """As `torch.nn.Linear`, whose products reach only half of an AMD processor's rate."""

    def forward(self, x: Tensor) -> Tensor:
        if (
            self.bias is not None
            and compiled(x, self.weight, self.bias)
            and not torch.is_autocast_enabled("cpu")
            and self.weight.shape == (len(self.bias), self.in_features)
            and x.shape[1:] == (self.in_features,)
            and x.numel() * self.out_features >= _FEWEST_MULTIPLY_ADDS
        ):
            return cast(Tensor, _Linear.apply(x, self.weight, self.bias))  # type: ignore[no-untyped-call]
        return super().forward(x)


class Dropout(nn.Dropout):
    """As `torch.nn.Dropout`. Its mask is a hash of a seed from torch, and so is never stored."""

    def forward(self, x: Tensor) -> Tensor:
        drops = self.training and 0 < self.p < 1
        if drops and not self.inplace and compiled(x) and x.numel() >= _FEWEST_ELEMENTS:
            seed = int(torch.randint(2**62, ()))
            return cast(Tensor, _Dropout.apply(x, self.p, seed))  # type: ignore[no-untyped-call]
        return super().forward(x)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(as_array(x), as_array(weight).T, as_array(bias))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        if torch.is_grad_enabled():
            rows, weights = ctx.saved_tensors
            return gradient @ weights, gradient.T @ rows, gradient.sum(0)
        (x, weight), d = map(as_array, ctx.saved_tensors), as_array(gradient)
        return (
            product(d, weight) if ctx.needs_input_grad[0] else None,
            product(d.T, x) if ctx.needs_input_grad[1] else None,
            gradient.sum(0),
        )


def product(a: Array, b: Array, bias: Array | None = None) -> Tensor:
    """a @ b + bias, on all threads."""
    from mien.nn.kernels import compiler, products

    start = compiler.repeated(np.zeros(b.shape[1], np.float32) if bias is None else bias, len(a))
    return torch.from_numpy(products.multiply(a, b, start, torch.get_num_threads()))


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, seed: int) -> Tensor:
        from mien.nn.kernels.noise import dropped

        ctx.mask = rate, seed
        return torch.from_numpy(dropped(as_array(x), rate, seed, torch.get_num_threads()))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return _Dropout.apply(gradient, *ctx.mask), None, None  # type: ignore[no-untyped-call]
