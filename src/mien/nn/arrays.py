"""Which tensors the CPU kernels take, and how they see them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[np.float32]

_allowed = ContextVar("kernels allowed", default=True)


@contextmanager
def without_kernels() -> Iterator[None]:
    """Use torch's operators alone, as when they are being recorded."""
    token = _allowed.set(False)
    try:
        yield
    finally:
        _allowed.reset(token)


def compiled(*tensors: Tensor) -> bool:
    """Whether kernels serve these tensors. Tracing and `torch.func` need torch's operators."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        return False
    if torch._C._are_functorch_transforms_active():
        return False
    return _allowed.get() and all(x.is_cpu and x.dtype == torch.float32 for x in tensors)


def differentiable_gradients(
    forward: Callable[..., Iterable[Tensor | None]],
    inputs: Sequence[Tensor],
    gradients: Sequence[Tensor | None],
) -> list[Tensor]:
    """The backward pass of `forward(*inputs)` in torch's operators, for `create_graph=True`."""

    def projected(inputs: list[Tensor]) -> Tensor:
        pairs = zip(forward(*inputs), gradients, strict=False)
        terms = ((y * d).sum() for y, d in pairs if y is not None and d is not None)
        return sum(terms, torch.zeros(()))

    return list(torch.func.grad(projected)(list(inputs)))


def as_array(tensor: Tensor) -> Array:
    """The tensor's memory, or a copy if that is not dense along the last axis."""
    array = tensor.numpy(force=True)
    return array if array.strides[-1] == 4 else array.copy()
