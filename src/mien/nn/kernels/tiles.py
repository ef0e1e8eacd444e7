"""The two innermost pieces of a matrix product, which work wholly in registers."""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mien.nn.kernels import simd
from mien.nn.kernels.simd import FLOATS, LANES, Array, index, intrinsic

# A tile's sums take three quarters of the registers, which leaves enough for the operands.
HEIGHT = 6
VECTORS = simd.REGISTERS // 8
WIDTH = VECTORS * LANES


@intrinsic
def multiply_tile(_typing: Any, a: Any, panel: Any, start: Any, out: Any) -> Any:
    """out = start + a @ panel, where `out` is at most HEIGHT × WIDTH. `a` may have any strides."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = [Array(context, builder, *x) for x in zip(signature.args, arguments, strict=True)]
        height, width = arrays[-1].shape
        vectors = builder.udiv(builder.add(width, index(LANES - 1)), index(LANES))
        done = builder.append_basic_block()
        switch = builder.switch(builder.add(builder.mul(vectors, index(HEIGHT)), height), done)
        for rows, columns in product(range(1, HEIGHT + 1), range(1, VECTORS + 1)):
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(columns * HEIGHT + rows, builder.block)
            _multiply(builder, rows, columns, *arrays)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(a, panel, start, out), emit


def _multiply(
    builder: ir.IRBuilder, rows: int, columns: int, a: Array, b: Array, start: Array, out: Array
) -> None:
    """Emit the product for a tile of exactly `rows` by `columns` vectors."""
    tile = product(range(rows), range(columns))
    sums = {place: cgutils.alloca_once_value(builder, FLOATS(None)) for place in tile}
    with cgutils.for_range(builder, a.shape[1]) as loop:
        right = [simd.load(builder, b.address(loop.index, plus=j * LANES)) for j in range(columns)]
        if rows == 1:  # a lone row spends its time waiting for the panel
            for j in range(columns):
                simd.prefetch(builder, b.address(loop.index, plus=4 * WIDTH + j * LANES))
        for i in range(rows):
            left = simd.splat(builder, builder.load(a.address(i, loop.index)))
            for j in range(columns):
                terms = left, right[j], builder.load(sums[i, j])
                total = simd.call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, *terms)
                builder.store(total, sums[i, j])
    for (i, j), total in sums.items():
        count = builder.sub(out.shape[1], index(j * LANES)) if j == columns - 1 else None
        first = simd.load(builder, start.address(i, plus=j * LANES), count)
        result = builder.fadd(first, builder.load(total))
        simd.store(builder, result, out.address(i, plus=j * LANES), count)


@intrinsic
def transpose_tile(_typing: Any, source: Any, target: Any) -> Any:
    """target = source.T, for the first LANES rows and columns. Those that `source` lacks are 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        old, new = (
            Array(context, builder, *x) for x in zip(signature.args, arguments, strict=True)
        )

        def count(array: Array, row: int) -> ir.Value:
            exists = builder.icmp_signed("<", index(row), array.shape[0])
            return builder.select(exists, array.shape[1], index(0))

        rows = [simd.load(builder, old.address(i), count(old, i)) for i in range(LANES)]
        half = LANES // 2
        for _ in range(half.bit_length()):  # log₂(LANES) perfect shuffles make a transposition
            rows = [
                simd.shuffle(builder, a, b, [k // 2 + k % 2 * LANES + side for k in range(LANES)])
                for a, b in zip(rows[:half], rows[half:], strict=True)
                for side in (0, half)
            ]
        for i, row in enumerate(rows):
            simd.store(builder, row, new.address(i), count(new, i))

    return types.void(source, target), emit
