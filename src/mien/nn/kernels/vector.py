"""A vector of floats as a numba value, so that kernels can be written as equations.

Loops written this way are vectorised whatever their length, and NaN passes through everything.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

from mien.nn.kernels import simd
from mien.nn.kernels.compiler import inline
from mien.nn.kernels.simd import FLOATS, INTEGERS, LANES

Vector = Any


class _VectorType(types.Type):
    def can_convert_from(self, _context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number) else None


vector = _VectorType("MienVector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


@lower_cast(types.Number, _VectorType)
def _broadcast(context: Any, builder: Any, kind: Any, _: Any, number: Any) -> Any:
    return simd.splat(builder, context.cast(builder, number, kind, types.float32))


def _define(function: Callable[..., Any], instruction: str) -> None:
    """Give vectors an arithmetic operator, whose other operand may be a number."""

    def typer(a: Any, b: Any) -> Any:
        return vector(vector, vector) if vector in (a, b) else None

    def emit(_context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        return getattr(builder, instruction)(*operands, flags=["contract"])

    type_callable(function)(lambda _: typer)
    lower_builtin(function, _VectorType, _VectorType)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def load(_typing: Any, row: Any, start: Any, count: Any) -> Any:  # noqa: ARG001
    """The vector at `row[start]`. If `count` is less than a vector, the rest is zero."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        array, start, count = simd.Array(context, builder, row, arguments[0]), *arguments[1:]
        return simd.load(builder, builder.gep(array.data, [start]), count)

    return vector(row, types.int64, types.int64), emit


@intrinsic
def store(_typing: Any, row: Any, start: Any, count: Any, value: Any) -> Any:  # noqa: ARG001
    """Write at most `count` lanes of `value` at `row[start]`."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        array, start, count, value = simd.Array(context, builder, row, arguments[0]), *arguments[1:]
        simd.store(builder, value, builder.gep(array.data, [start]), count)

    return types.void(row, types.int64, types.int64, vector), emit


@intrinsic
def if_less(_typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:  # noqa: ARG001
    """Lane by lane, `then if a < b else otherwise`."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return vector(vector, vector, vector, vector), emit


@intrinsic
def _as_exponent(_typing: Any, x: Any) -> Any:
    """The float whose exponent field is the lowest bits of `x`."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], INTEGERS)
        return builder.bitcast(builder.shl(bits, INTEGERS([23] * LANES)), FLOATS)

    return vector(x), emit


@intrinsic
def fetch(_typing: Any, row: Any) -> Any:
    """Start bringing `row` into the cache."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        array = simd.Array(context, builder, row, arguments[0])
        with cgutils.for_range_slice(builder, simd.index(0), *array.shape, simd.index(16)) as loop:
            simd.prefetch(builder, array.address(loop[0]))

    return types.void(row), emit


_ROUNDER = 1.5 * 2**23 + 127  # adding it rounds to an integer, left biased in the lowest bits


@inline
def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """2ⁿ and eʳ − 1, where x = n ln 2 + r. Clamping x keeps results clear of denormal numbers."""
    x = if_less(x, -40, -40, if_less(40, x, 40, x))
    rounded = x * (1 / math.log(2)) + _ROUNDER
    n = rounded - _ROUNDER
    r = x - n * 0.693359375 - n * (math.log(2) - 0.693359375)
    series = 1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))))
    return _as_exponent(rounded), r + r * r * series


@inline
def exp(x: Vector) -> Vector:
    power, fraction = _exp_parts(x)
    return power * fraction + power


@inline
def sigmoid(x: Vector) -> Vector:
    return 1 / (1 + exp(0 - x))


@inline
def tanh(x: Vector) -> Vector:
    power, fraction = _exp_parts(x + x)
    expm1 = power * fraction + (power - 1)  # keeps its relative precision near zero
    return expm1 / (expm1 + 2)


@inline
def flush(x: Vector) -> Vector:
    """Zero in place of a vanishing gradient, before it turns denormal and slows the CPU."""
    return if_less(x, 1e-30, if_less(-1e-30, x, 0, x), x)
