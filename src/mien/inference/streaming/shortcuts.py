"""The commonest torch functions as kernels, bound to their arrays. Any other is left to torch."""

from collections.abc import Container, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mien import compiled
from mien.inference.streaming.fusion import Call
from mien.nn.arrays import Array
from mien.nn.kernels import pooling
from mien.nn.kernels.compiler import Matrix, kernel


def shortcut(
    name: str, args: Sequence[Any], kwargs: Mapping[str, Any], out: Any, varying: Container[int]
) -> list[Call]:
    """Calls that write what the torch function `name` would into `out`, or none if it is unknown.

    `varying` holds the addresses of the storages that change from step to step.
    """
    if not _dense(out) or kwargs.keys() - {"dim"}:
        return []
    call: tuple[Any, ...] = name, *args, *kwargs.values()
    match call:
        case "linear", x, weight, bias if _dense(x, weight):
            start = np.zeros(len(weight), np.float32) if bias is None else bias.numpy()
            rows, outputs = (a.numpy().reshape(-1, a.shape[-1]) for a in (x, out))
            return [partial(_linear, rows, weight.numpy(), start, outputs)]
        case "cat", parts, int(axis) if _floats(*parts):
            return _copies(parts, out.split([part.shape[axis] for part in parts], axis))
        case "stack", parts, int(axis) if _floats(*parts):
            return _copies(parts, out.unbind(axis))
        case "__getitem__", x, (rows, Tensor(ndim=1, dtype=torch.int64) as columns) if (
            rows == slice(None) and columns.untyped_storage().data_ptr() not in varying
        ):
            return _copies([x[:, column] for column in columns.tolist()], out.unbind(1))
        case "softmax" | "sum", x, -1 if _dense(x):
            # To the pooling kernels, each run along the last axis is a clip of one channel.
            reduce = pooling.softmax if name == "softmax" else pooling.total
            offsets = np.arange(0, x.numel() + 1, x.shape[-1], dtype=np.int64)
            return [partial(reduce, offsets, x.numpy().reshape(-1, 1), out.numpy().reshape(-1, 1))]
        case "add" | "mul", a, b if _floats(a, b):
            return _elementwise(_add if name == "add" else _multiply, a, b, out)
    return []


def _floats(*tensors: Any) -> bool:
    return all(isinstance(x, Tensor) and x.dtype == torch.float32 for x in tensors)


def _dense(*tensors: Any) -> bool:
    return _floats(*tensors) and all(x.is_contiguous() for x in tensors)


def _copies(sources: Sequence[Tensor], targets: Sequence[Tensor]) -> list[Call]:
    pairs = zip(sources, targets, strict=True)
    return [call for pair in pairs for call in _elementwise(_copy, *pair)]


def _elementwise(function: Any, *tensors: Tensor) -> list[Call]:
    """`function` on each matrix of the broadcast tensors, of which it writes the last."""
    arrays = [np.atleast_2d(x.expand_as(tensors[-1]).numpy()) for x in tensors]
    return [partial(function, *(a[at] for a in arrays)) for at in np.ndindex(arrays[-1].shape[:-2])]


@compiled.kernel
def _linear(x: Array, weight: Array, bias: Array, out: Array) -> None:
    for row in range(len(x)):
        for unit in range(len(weight)):
            total = bias[unit]
            for column in range(x.shape[1]):
                total += x[row, column] * weight[unit, column]
            out[row, unit] = total


@kernel
def _copy(x: Matrix, out: Matrix) -> None:
    for row in range(len(out)):
        for column in range(out.shape[1]):
            out[row, column] = x[row, column]


@kernel
def _add(a: Matrix, b: Matrix, out: Matrix) -> None:
    for row in range(len(out)):
        for column in range(out.shape[1]):
            out[row, column] = a[row, column] + b[row, column]


@kernel
def _multiply(a: Matrix, b: Matrix, out: Matrix) -> None:
    for row in range(len(out)):
        for column in range(out.shape[1]):
            out[row, column] = a[row, column] * b[row, column]
