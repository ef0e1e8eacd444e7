"""A stream on another clock, by the time-weighted mean over each step's interval."""

import numpy as np

from mien.compiled import kernel
from mien.corpus.clocks import TOLERANCE
from mien.corpus.stream import Flags, Floats, Seconds, Stream


def resample(stream: Stream, clock: Seconds, grid: Seconds) -> Stream:
    """Average `stream`, whose rows lie on `clock`, over each step of `grid`.

    A value that is not finite stays out of its column's mean. A step is absent if no present row
    overlaps it. The result has all its optional fields, and zeros in its absent steps.
    """
    rows = np.ascontiguousarray(stream.values, np.float32)
    given = np.ones(len(rows), bool) if stream.present is None else stream.present
    trust = np.ones(len(rows), np.float32) if stream.reliability is None else stream.reliability
    # An absent row lowers its step's reliability, but has no energy to average.
    absent_trust = np.nan if stream.layout.reliability == "energy" else 0.0
    values, present, reliability = _weighted_means(
        rows,
        np.ascontiguousarray(given, bool),
        np.ascontiguousarray(trust, np.float32),
        absent_trust,
        clock,
        grid,
    )
    uncovered = np.isnan(reliability)
    if stream.layout.lexical and len(stream):
        values[uncovered], reliability[uncovered], present[uncovered] = 0, 1, True
    else:
        reliability[uncovered] = 0
    reliability[~present] = 0
    return Stream(stream.layout, values, grid, present, reliability)


@kernel
def _weighted_means(
    rows: Floats, given: Flags, trust: Floats, absent_trust: float, clock: Seconds, grid: Seconds
) -> tuple[Floats, Flags, Floats]:
    """For each step: its means, whether it has any, and its mean trust or else NaN."""
    means = np.zeros((len(grid), rows.shape[1]), np.float32)
    present, trusts = np.zeros(len(grid), np.bool_), np.empty(len(grid), np.float32)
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
                usable = given[row] and _add(rows[row], overlap, total, weight)
                present[step] |= usable
                if np.isfinite(row_trust := trust[row] if usable else absent_trust):
                    trust_total += overlap * row_trust
                    trust_weight += overlap
        trusts[step] = trust_total / trust_weight
        if present[step]:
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
