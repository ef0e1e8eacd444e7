"""A stream on another clock, by the time-weighted mean over each step's interval."""

import numpy as np

from mien.compiled import kernel
from mien.corpus.clocks import TOLERANCE
from mien.corpus.stream import Flags, Floats, Seconds, Stream

_NO_FLAGS, _NO_TRUST = np.empty(0, bool), np.empty(0, np.float32)


def resample(stream: Stream, clock: Seconds, grid: Seconds) -> Stream:
    """Average `stream`, whose rows lie on `clock`, over each step of `grid`.

    A value that is not finite stays out of its column's mean. A step is absent if no present row
    overlaps it. The result has all its optional fields, and zeros in its absent steps.
    """
    given = _NO_FLAGS if stream.present is None else stream.present
    trust = _NO_TRUST if stream.reliability is None else stream.reliability
    values, present, reliability = _weighted_means(
        np.ascontiguousarray(stream.values, np.float32),
        np.ascontiguousarray(given, bool),
        np.ascontiguousarray(trust, np.float32),
        # An absent row lowers its step's reliability, but has no energy to average.
        np.nan if stream.layout.reliability == "energy" else 0.0,
        stream.layout.lexical and len(stream) > 0,
        clock,
        grid,
    )
    return Stream(stream.layout, values, grid, present, reliability)


@kernel
def _weighted_means(
    rows: Floats,
    given: Flags,
    trust: Floats,
    absent_trust: float,
    has_pauses: bool,
    clock: Seconds,
    grid: Seconds,
) -> tuple[Floats, Flags, Floats]:
    """For each step: its means, whether it has any, and its mean trust.

    Where `given` or `trust` is empty, every row has it in full.
    """
    means = np.zeros((len(grid), rows.shape[1]), np.float32)
    present, trusts = np.zeros(len(grid), np.bool_), np.zeros(len(grid), np.float32)
    total, weight = np.empty(rows.shape[1]), np.empty(rows.shape[1])
    first = 0
    for step in range(len(grid)):
        start, end = _widened(grid, step)
        while first < len(rows) and _widened(clock, first)[1] <= start:
            first += 1
        total[:], weight[:] = 0, 0
        trust_total = trust_weight = 0.0
        for row in range(first, len(rows)):
            row_start, row_end = _widened(clock, row)
            if row_start >= end:
                break
            overlap = min(end, row_end) - max(start, row_start)
            if overlap > TOLERANCE:
                usable = (not len(given) or given[row]) and _add(rows[row], overlap, total, weight)
                present[step] |= usable
                row_trust = (trust[row] if len(trust) else 1.0) if usable else absent_trust
                if np.isfinite(row_trust):
                    trust_total += overlap * row_trust
                    trust_weight += overlap
        if has_pauses and not trust_weight:
            present[step], trusts[step] = True, 1
        elif present[step]:
            trusts[step] = trust_total / trust_weight if trust_weight else 0
            for column in range(rows.shape[1]):
                means[step, column] = total[column] / weight[column]  # NaN if it had no value.
    return means, present, trusts


@kernel
def _add(row: Floats, overlap: float, total: Seconds, weight: Seconds) -> bool:
    """Add the finite values of `row` to the sums, and say whether it had any."""
    count = 0
    for column in range(len(row)):
        finite = np.isfinite(row[column])
        total[column] += overlap * row[column] if finite else 0.0
        weight[column] += overlap if finite else 0.0
        count += finite
    return count > 0


@kernel
def _widened(intervals: Seconds, index: int) -> tuple[float, float]:
    """An interval, long enough to overlap whatever holds at its start even if it is an instant."""
    start, end = intervals[index, 0], intervals[index, 1]
    return start, max(end, start + 4 * TOLERANCE)
