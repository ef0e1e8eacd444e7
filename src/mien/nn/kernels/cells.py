"""One step of one clip through each cell, and its derivative.

A row holds parts of H units each, end to end. `units` is (the first of a vector's units, H).
"""

from mien.nn.kernels.compiler import Row, inline
from mien.nn.kernels.simd import LANES
from mien.nn.kernels.vector import Vector, flush, load, sigmoid, store, tanh


@inline
def get(row: Row, part: int, units: tuple[int, int]) -> Vector:
    first, size = units
    return load(row, part * size + first, size - first)


@inline
def put(row: Row, part: int, units: tuple[int, int], value: Vector) -> None:
    first, size = units
    store(row, part * size + first, size - first, value)


@inline
def lstm(gates: Row, recurrent: Row, peephole: Row, h: Row, c: Row, out: Row, cell: Row) -> None:
    """Advance `h` and `c`. `gates` comes in as the input's share, and leaves as i, f, g, o."""
    for first in range(0, len(h), LANES):
        u = first, len(h)
        old = get(c, 0, u)
        i = sigmoid(get(gates, 0, u) + get(recurrent, 0, u) + get(peephole, 0, u) * old)
        f = sigmoid(get(gates, 1, u) + get(recurrent, 1, u) + get(peephole, 1, u) * old)
        g = tanh(get(gates, 2, u) + get(recurrent, 2, u))
        new = f * old + i * g
        put(gates, 0, u, i)
        put(gates, 1, u, f)
        put(gates, 2, u, g)
        put(c, 0, u, new)
        put(cell, 0, u, new)
    # A second loop keeps each chain of dependent instructions short enough to overlap the next.
    for first in range(0, len(h), LANES):
        u = first, len(h)
        new = get(c, 0, u)
        o = sigmoid(get(gates, 3, u) + get(recurrent, 3, u) + get(peephole, 2, u) * new)
        hidden = o * tanh(new)
        put(gates, 3, u, o)
        put(h, 0, u, hidden)
        put(out, 0, u, hidden)


@inline
def lstm_backward(
    gates: Row,
    peephole: Row,
    c_old: Row,
    c_new: Row,
    d_out: Row,
    d_cell: Row,
    d_h: Row,
    d_c: Row,
    d_gates: Row,
    d_peephole: Row,
) -> None:
    """Step `d_h` and `d_c` back, except for what reaches the old h through `d_gates`."""
    for first in range(0, len(d_h), LANES):
        u = first, len(d_h)
        i, f, g, o = get(gates, 0, u), get(gates, 1, u), get(gates, 2, u), get(gates, 3, u)
        old, new = get(c_old, 0, u), get(c_new, 0, u)
        squashed = tanh(new)
        d_hidden = get(d_h, 0, u) + get(d_out, 0, u)
        d_o = flush(d_hidden * squashed * o * (1 - o))
        d_new = get(d_c, 0, u) + get(d_cell, 0, u) + d_o * get(peephole, 2, u)
        d_new = d_new + d_hidden * o * (1 - squashed * squashed)
        d_i = flush(d_new * g * i * (1 - i))
        d_f = flush(d_new * old * f * (1 - f))
        put(d_gates, 0, u, d_i)
        put(d_gates, 1, u, d_f)
        put(d_gates, 2, u, flush(d_new * i * (1 - g * g)))
        put(d_gates, 3, u, d_o)
        put(d_peephole, 0, u, get(d_peephole, 0, u) + d_i * old)
        put(d_peephole, 1, u, get(d_peephole, 1, u) + d_f * old)
        put(d_peephole, 2, u, get(d_peephole, 2, u) + d_o * new)
        put(d_c, 0, u, flush(d_new * f + d_i * get(peephole, 0, u) + d_f * get(peephole, 1, u)))
        put(d_h, 0, u, 0)


@inline
def gru(gates: Row, recurrent: Row, h: Row, out: Row, recalled: Row) -> None:
    """Advance `h`. `gates` leaves as r, z, n, and `recalled` as the term that r resets."""
    for first in range(0, len(h), LANES):
        u = first, len(h)
        r = sigmoid(get(gates, 0, u) + get(recurrent, 0, u))
        z = sigmoid(get(gates, 1, u) + get(recurrent, 1, u))
        n = tanh(get(gates, 2, u) + r * get(recurrent, 2, u))
        hidden = n + z * (get(h, 0, u) - n)
        put(gates, 0, u, r)
        put(gates, 1, u, z)
        put(gates, 2, u, n)
        put(recalled, 0, u, get(recurrent, 2, u))
        put(h, 0, u, hidden)
        put(out, 0, u, hidden)


@inline
def gru_backward(gates: Row, h_old: Row, recalled: Row, d_out: Row, d_h: Row, d_gates: Row) -> None:
    """Step `d_h` back. `d_gates` gets r, z, n for the input's weights, then for the hidden ones."""
    for first in range(0, len(d_h), LANES):
        u = first, len(d_h)
        r, z, n = get(gates, 0, u), get(gates, 1, u), get(gates, 2, u)
        d_hidden = get(d_h, 0, u) + get(d_out, 0, u)
        d_n = flush(d_hidden * (1 - z) * (1 - n * n))
        d_r = flush(d_n * get(recalled, 0, u) * r * (1 - r))
        d_z = flush(d_hidden * (get(h_old, 0, u) - n) * z * (1 - z))
        put(d_gates, 0, u, d_r)
        put(d_gates, 1, u, d_z)
        put(d_gates, 2, u, d_n)
        put(d_gates, 3, u, d_r)
        put(d_gates, 4, u, d_z)
        put(d_gates, 5, u, flush(d_n * r))
        put(d_h, 0, u, flush(d_hidden * z))
