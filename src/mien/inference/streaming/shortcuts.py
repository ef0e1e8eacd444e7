"""The commonest torch functions, bound to their arrays. On one step, calling torch is the cost."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mien.nn.kernels import pooling

Call = Callable[[], object]

_UFUNCS: Mapping[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "tanh": np.tanh}


def shortcut(name: str, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> list[Call]:
    """Calls that write what the torch function `name` would into `result`, or none if unknown."""
    if not _is_dense(result) or kwargs.keys() - {"dim"}:
        return []
    out = result.numpy()
    call: tuple[Any, ...] = name, *args, *kwargs.values()
    match call:
        case "linear", Tensor(ndim=2) as x, weight, bias:
            product = partial(np.dot, x.numpy(), weight.numpy().T, out)
            if bias is None:
                return [product]
            return [product, partial(np.add, out, bias.numpy()[None], out)]
        case "cat", parts, int(axis):
            return [partial(np.concatenate, [part.numpy() for part in parts], axis, out)]
        case "stack", parts, int(axis):
            arrays = [np.expand_dims(part.numpy(), axis) for part in parts]
            return [partial(np.concatenate, arrays, axis, out)]
        case "softmax" | "sum", x, -1 if _is_dense(x):
            # To the pooling kernels, each run along the last axis is a clip of one channel.
            kernel = pooling.softmax if name == "softmax" else pooling.total
            offsets = np.arange(0, x.numel() + 1, x.shape[-1], dtype=np.int64)
            return [partial(kernel, offsets, x.numpy().reshape(-1, 1), out.reshape(-1, 1))]
        case "__getitem__", x, (slice(start=None, stop=None, step=None), Tensor(dtype=torch.int64)):
            return [partial(x.numpy().take, args[1][1].numpy(), 1, out, "wrap")]
        case _, *operands if name in _UFUNCS:
            arrays = [x.numpy() if isinstance(x, Tensor) else x for x in operands]
            return [partial(_UFUNCS[name], *arrays, out)]
    return []


def _is_dense(x: Any) -> bool:
    return isinstance(x, Tensor) and x.dtype == torch.float32 and x.is_contiguous()
