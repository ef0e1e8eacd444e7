"""Filtering and linear prediction, for many frames at once.

Each frame goes through the same arithmetic wherever it lies in a batch, which BLAS does not
promise. So a choice between near-equal peaks never depends on how a recording was cut up.
"""

from typing import TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mien.compiled import kernel
from mien.corpus.stream import Floats, Indices

HOP = 160

Doubles = NDArray[np.float64]
Reals = TypeVar("Reals", Floats, Doubles)


def hann(size: int) -> Floats:
    """A Hann window without its zero ends."""
    return np.hanning(size + 2)[1:-1].astype(np.float32)


def known_mean(values: Reals) -> Doubles:
    """`np.nanmean` over rows, without its warning for a column that has no value."""
    known = np.isfinite(values)
    counts = known.sum(axis=0)
    mean: Doubles = values.sum(axis=0, where=known) / np.where(counts, counts, np.nan)
    return mean


def frames_at(signal: Floats, starts: Indices, width: int) -> Floats:
    """(frames, width): a copy of `signal` from each start."""
    return sliding_window_view(signal, width)[starts]


def filter_at(signal: Floats, starts: Indices, taps: Floats, width: int) -> Floats:
    """(frames, width): Σₖ taps[frame, k] · signal[start + i + k]. One row of taps serves all."""
    out = np.zeros((len(starts), width), np.float32)
    _correlate(signal, starts, np.atleast_2d(taps), out)
    return out


def zero_phase(signal: Floats, taps: Floats, reach: int) -> Floats:
    """Apply a symmetric filter, leaving `reach` samples out at each end. The rest is whole hops."""
    starts = np.arange(reach, len(signal) - reach, HOP) - len(taps) // 2
    return filter_at(signal, starts, taps, HOP).ravel()


def autocorrelation(frames: Reals, lags: int) -> Reals:
    """(frames, lags), not normalised."""
    out = np.empty((len(frames), lags), frames.dtype)
    _autocorrelate(frames, out)
    return out


def inverse_filter(frames: Floats, order: int) -> Floats:
    """(frames, order + 1): the taps for `filter_at` that whiten each windowed frame."""
    correlations = autocorrelation(frames.astype(np.float64), order + 1)
    correlations[:, 0] *= 1 + 1e-9  # a faint noise floor keeps a pure tone's filter stable
    coefficients = np.zeros_like(correlations)
    _levinson(correlations, coefficients)
    return np.ascontiguousarray(coefficients[:, ::-1], np.float32)


@kernel
def vertex(left: float, middle: float, right: float) -> tuple[float, float]:
    """The offset and height of the parabola through a local maximum and its neighbours."""
    offset = 0.5 * (left - right) / (left - 2 * middle + right)
    return offset, middle - 0.25 * (left - right) * offset


@kernel
def _correlate(signal: Floats, starts: Indices, taps: Floats, out: Floats) -> None:
    for frame in range(len(out)):
        total, row = out[frame], taps[frame % len(taps)]
        fours = len(row) // 4 * 4
        for k in range(0, fours, 4):  # four taps a pass quarter the loads and stores of `total`
            a, b, c, d, x = row[k], row[k + 1], row[k + 2], row[k + 3], signal[starts[frame] + k :]
            for i in range(len(total)):
                total[i] += a * x[i] + b * x[i + 1] + c * x[i + 2] + d * x[i + 3]
        for k in range(fours, len(row)):
            a, x = row[k], signal[starts[frame] + k :]
            for i in range(len(total)):
                total[i] += a * x[i]


@kernel
def _autocorrelate(frames: Reals, out: Reals) -> None:
    for frame in range(len(out)):
        row = frames[frame]
        for lag in range(out.shape[1]):
            total, shifted = np.float32(0), row[lag:]
            for i in range(len(shifted)):
                total += row[i] * shifted[i]
            out[frame, lag] = total


@kernel
def _levinson(correlations: Doubles, out: Doubles) -> None:
    for frame in range(len(out)):
        r, a = correlations[frame], out[frame]
        a[0], error = 1.0, r[0]
        for order in range(1, len(a)):
            reflection = 0.0
            for j in range(order):
                reflection -= a[j] * r[order - j] / error
            for j in range(order // 2 + 1):
                low, high = a[j], a[order - j]
                a[j], a[order - j] = low + reflection * high, high + reflection * low
            error *= 1 - reflection * reflection
