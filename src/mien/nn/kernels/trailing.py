"""Trailing means. A row's last column is 1 if its step is present, and so counts the steps."""

import numpy as np
from numpy.typing import NDArray

from mien.compiled import exact_kernel
from mien.nn.arrays import Array


@exact_kernel
def means(
    offsets: NDArray[np.int64],
    rows: Array,
    windows: NDArray[np.int64],
    past: Array,
    totals: NDArray[np.float64],
    out: Array,
) -> None:
    """Fill `out` (N, windows, D), and move `past` (B, reach, D + 1) on to each clip's end.

    `totals` (reach + 1, D + 1) is a ring of running totals.
    """
    reach, ring, width = past.shape[1], len(totals), out.shape[2]
    for b in range(len(past)):
        first, steps = offsets[b], offsets[b + 1] - offsets[b]
        for j in range(width + 1):
            totals[-1, j] = 0
        for t in range(reach + steps):
            row = past[b, t] if t < reach else rows[first + t - reach]
            now, before = totals[t % ring], totals[(t - 1) % ring]
            for j in range(width + 1):
                now[j] = before[j] + row[j]
            if t >= steps:
                for j in range(width + 1):
                    past[b, t - steps, j] = row[j]
            if t < reach:
                continue
            for w in range(len(windows)):
                then, mean = totals[(t - windows[w]) % ring], out[first + t - reach, w]
                count = np.float32(now[width] - then[width] or 1)
                for j in range(width):
                    mean[j] = np.float32(now[j] - then[j]) / count
