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
    usable = np.isfinite(rows).any(axis=1)
    if stream.present is not None:
        usable &= stream.present
    trust = np.ones(len(rows), np.float32) if stream.reliability is None else stream.reliability
    trust = np.where(usable, trust, np.nan if stream.layout.reliability == "energy" else 0)

    values = _weighted_means(rows, usable, clock, grid)
    reliability = _weighted_means(
        trust.astype(np.float32)[:, None], np.ones_like(usable), clock, grid
    )[:, 0]
    present = ~np.isnan(values).all(axis=1)
    if stream.layout.lexical and len(stream):
        pause = np.isnan(reliability)
        values[pause], reliability[pause], present[pause] = 0, 1, True
    values[~present] = 0
    reliability[~present | np.isnan(reliability)] = 0
    return Stream(stream.layout, values, grid, present, reliability)


@kernel
def _weighted_means(rows: Floats, usable: Flags, clock: Seconds, grid: Seconds) -> Floats:
    means = np.empty((len(grid), rows.shape[1]), np.float32)
    total, weight = np.empty(rows.shape[1]), np.empty(rows.shape[1])
    first = 0
    for step in range(len(grid)):
        start, end = _widened(grid, step)
        while first < len(rows) and _widened(clock, first)[1] <= start:
            first += 1
        total[:], weight[:] = 0, 0
        for row in range(first, len(rows)):
            row_start, row_end = _widened(clock, row)
            if row_start >= end:
                break
            overlap = min(end, row_end) - max(start, row_start)
            if usable[row] and overlap > TOLERANCE:
                for column in range(rows.shape[1]):
                    finite = np.isfinite(rows[row, column])
                    total[column] += overlap * rows[row, column] if finite else 0.0
                    weight[column] += overlap if finite else 0.0
        for column in range(rows.shape[1]):
            means[step, column] = total[column] / weight[column] if weight[column] else np.nan
    return means


@kernel
def _widened(intervals: Seconds, index: int) -> tuple[float, float]:
    """An interval, long enough to overlap whatever holds at its start even if it is an instant."""
    start, end = intervals[index, 0], intervals[index, 1]
    return start, max(end, start + 4 * TOLERANCE)
