"""Matrix products that reach the CPU's peak rate, and that other kernels can call.

The right operand is first packed into panels of WIDTH columns, one below the other. An element's
sum is taken in the same order however the rows are shared out, so threads change no result.
"""

from functools import partial

from mien.nn import threads
from mien.nn.kernels.compiler import Matrix, empty, kernel
from mien.nn.kernels.simd import LANES
from mien.nn.kernels.tiles import HEIGHT, WIDTH, multiply_tile, transpose_tile
from mien.nn.kernels.vector import load, store

# Large products go block by block, so that the packed operand stays in the L2 cache.
_HEIGHT, _DEPTH, _BREADTH = 768, 192, 512


@kernel
def _pack(b: Matrix, panels: Matrix) -> None:
    depth, breadth = b.shape
    if b.strides[1] == 4:
        for k in range(depth):
            for j in range(0, breadth, LANES):
                row = panels[j // WIDTH * depth + k]
                store(row, j % WIDTH, LANES, load(b[k], j, breadth - j))
    else:
        for j in range(0, breadth, LANES):
            panel = panels[j // WIDTH * depth :][:depth]
            for k in range(0, depth, LANES):
                transpose_tile(b[k:, j:].T, panel[k:, j % WIDTH :])


@kernel
def multiply_packed(a: Matrix, panels: Matrix, start: Matrix, out: Matrix) -> None:
    """out = start + a @ b, where `panels` is `packed(b)`. `start` may be `out` itself."""
    for i in range(0, len(out), HEIGHT):
        for j in range(0, out.shape[1], WIDTH):
            panel = panels[j // WIDTH * a.shape[1] :]
            multiply_tile(a[i:], panel, start[i:, j:], out[i : i + HEIGHT, j : j + WIDTH])


@kernel
def _multiply(a: Matrix, b: Matrix, start: Matrix, out: Matrix, panels: Matrix) -> None:
    for i in range(0, len(a), _HEIGHT):
        for j in range(0, b.shape[1], _BREADTH):
            block = out[i : i + _HEIGHT, j : j + _BREADTH]
            for k in range(0, len(b), _DEPTH):
                _pack(b[k : k + _DEPTH, j : j + _BREADTH], panels)
                multiply_packed(a[i:, k : k + _DEPTH], panels, block if k else start[i:, j:], block)


def packed(b: Matrix) -> Matrix:
    """`b`, which is dense along either axis, laid out for `multiply_packed`."""
    panels = _panels(*b.shape)
    _pack(b, panels)
    return panels


def multiply(
    a: Matrix, b: Matrix, start: Matrix, workers: int, out: Matrix | None = None
) -> Matrix:
    """start + a @ b, on at most `workers` threads."""
    out = empty(*start.shape) if out is None else out
    count = threads.worthwhile(len(a) * b.size, workers)
    share = HEIGHT * (len(a) // (count * HEIGHT) + 1)
    parts = [slice(i, i + share) for i in range(0, len(a), share)]
    block = min(len(b), _DEPTH), min(b.shape[1], _BREADTH)
    threads.run([partial(_multiply, a[p], b, start[p], out[p], _panels(*block)) for p in parts])
    return out


def _panels(depth: int, breadth: int) -> Matrix:
    return empty(-(-breadth // WIDTH) * depth, WIDTH)
