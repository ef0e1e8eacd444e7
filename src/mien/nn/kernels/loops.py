"""The time loops.

Clips come longest first, so those still running at a step are always the leading rows of the
state. Clip b visits rows `firsts[b] + t * stride`, for t below `lengths[b]`.
"""

from mien.nn.kernels.cells import gru, gru_backward, lstm, lstm_backward
from mien.nn.kernels.compiler import Indices, Matrix, Row, inline, kernel
from mien.nn.kernels.products import multiply_packed
from mien.nn.kernels.simd import LANES
from mien.nn.kernels.vector import fetch, load, store

GROUP = 12  # clips that go through time together: few enough for their state to stay in L1


@inline
def running(lengths: Indices, top: int, t: int) -> int:
    """Where the clips end, in the group that starts at `top`, that have a step `t`."""
    end = min(top + GROUP, len(lengths))
    while lengths[end - 1] <= t:
        end -= 1
    return end


@inline
def copy(source: Row, target: Row) -> None:
    for j in range(0, len(source), LANES):
        store(target, j, len(source) - j, load(source, j, len(source) - j))


@inline
def _add(source: Row, target: Row) -> None:
    for j in range(0, len(source), LANES):
        count = len(source) - j
        store(target, j, count, load(target, j, count) + load(source, j, count))


@kernel
def forward(
    firsts: Indices,
    lengths: Indices,
    h: Matrix,
    c: Matrix,
    stride: int,
    panels: Matrix,
    bias: Matrix,
    peephole: Row,
    gates: Matrix,
    output: Matrix,
    cells: Matrix,
    recurrent: Matrix,
) -> None:
    """Turn projected inputs into `gates`, `output` and `cells`, and advance `h` and `c`."""
    for top in range(0, len(h), GROUP):
        for t in range(lengths[top]):
            end = running(lengths, top, t)
            multiply_packed(h[top:end], panels, bias, recurrent[: end - top])
            for b in range(top, end):
                row, term = firsts[b] + t * stride, recurrent[b - top]
                if t + 1 < lengths[b]:  # too many clips are under way for the CPU to foresee this
                    fetch(gates[row + stride])
                    fetch(output[row + stride])
                    fetch(cells[row + stride])
                if gates.shape[1] == 4 * h.shape[1]:
                    lstm(gates[row], term, peephole, h[b], c[b], output[row], cells[row])
                else:
                    gru(gates[row], term, h[b], output[row], cells[row])


@kernel
def backward(
    firsts: Indices,
    lengths: Indices,
    h: Matrix,
    c: Matrix,
    d_h: Matrix,
    d_c: Matrix,
    d_bias: Matrix,
    d_peephole: Matrix,
    stride: int,
    panels: Matrix,
    peephole: Row,
    gates: Matrix,
    output: Matrix,
    cells: Matrix,
    d_output: Matrix,
    d_cells: Matrix,
    d_gates: Matrix,
    h_before: Matrix,
    d_step: Matrix,
) -> None:
    """Take `d_h` and `d_c` from the final state to the first, `h` and `c`.

    Fills `d_gates` and `h_before` at each row, and adds to each clip's `d_bias` and `d_peephole`.
    """
    for top in range(0, len(h), GROUP):
        for t in range(lengths[top] - 1, -1, -1):
            end = running(lengths, top, t)
            for b in range(top, end):
                row, d = firsts[b] + t * stride, d_step[b - top]
                h_old = output[row - stride] if t else h[b]
                if gates.shape[1] == 4 * h.shape[1]:
                    c_old = cells[row - stride] if t else c[b]
                    lstm_backward(
                        gates[row], peephole, c_old, cells[row],
                        d_output[row], d_cells[row], d_h[b], d_c[b], d, d_peephole[b],
                    )  # fmt: skip
                else:
                    gru_backward(gates[row], h_old, cells[row], d_output[row], d_h[b], d)
                copy(h_old, h_before[row])
                copy(d, d_gates[row])
                _add(d, d_bias[b])
                if t:
                    fetch(gates[row - stride])
                    fetch(d_gates[row - stride])
                    fetch(d_output[row - stride])
                    fetch(h_before[row - stride])
                if t > 1:
                    fetch(output[row - 2 * stride])
                    fetch(cells[row - 2 * stride])
            d_recurrent = d_step[: end - top, -gates.shape[1] :]
            multiply_packed(d_recurrent, panels, d_h[top:end], d_h[top:end])
