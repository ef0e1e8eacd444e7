"""Which tensors the CPU kernels take, and how they see them."""

from collections.abc import Iterator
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
    """Whether kernels serve these tensors. Tracing, as for an export, needs torch's operators."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        return False
    return _allowed.get() and all(x.is_cpu and x.dtype == torch.float32 for x in tensors)


def as_array(tensor: Tensor) -> Array:
    """The tensor's memory, or a copy if that is not dense along the last axis."""
    array = tensor.numpy(force=True)
    return array if array.strides[-1] == 4 else array.copy()
