"""The glottal flow's derivative, by iterative adaptive inverse filtering (Alku 1992)."""

from dataclasses import dataclass

import numpy as np

from mien.compiled import kernel
from mien.corpus.stream import Floats, Indices
from mien.features.voice.filters import Doubles, filter_at, frames_at, hann, inverse_filter

WIDTH = 640
TRACT_ORDER = 18
GLOTTIS_ORDER = 4
LEAK = 0.99
POINTS = 128

_WINDOW = hann(WIDTH)


@dataclass(frozen=True)
class Source:
    """One glottal cycle for each voiced frame."""

    cycles: Doubles
    """(frames, POINTS): the flow's derivative over one period, starting at closure."""
    closures: Indices
    """(frames,): the sample at which the glottis closes."""
    whitening: Floats
    """(frames, TRACT_ORDER + 1): gives a prediction residual whose peaks point up."""


def glottal_source(signal: Floats, centres: Indices, periods: Doubles) -> Source:
    """Cancel the vocal tract around each centre, and cut out the cycle that covers it."""
    speech = frames_at(signal, centres - WIDTH // 2 - TRACT_ORDER, TRACT_ORDER + WIDTH)
    integral = speech.copy()  # undoes the lips' radiation
    _integrate(integral)
    windowed = speech[:, TRACT_ORDER:] * _WINDOW

    glottis = inverse_filter(windowed, 1)
    tract = inverse_filter(_apply(glottis, speech) * _WINDOW, TRACT_ORDER)
    glottis = inverse_filter(_apply(tract, integral) * _WINDOW, GLOTTIS_ORDER)
    tract = inverse_filter(_apply(glottis, integral) * _WINDOW, TRACT_ORDER)
    derivative = _apply(tract, speech)

    # Microphones differ in polarity. Closure is the derivative's sharper peak, and points down.
    skew = (derivative * derivative * derivative * _WINDOW).sum(axis=1, keepdims=True)
    polarity = -np.copysign(np.float32(1), skew)
    cycles, closures = np.empty((len(centres), POINTS)), np.empty_like(centres)
    _cut_cycles(derivative * polarity, periods, cycles, closures)
    whitening = inverse_filter(windowed, TRACT_ORDER) * polarity
    return Source(cycles, centres - WIDTH // 2 + closures, whitening)


def _apply(taps: Floats, frames: Floats) -> Floats:
    """Filter each frame. Its first `TRACT_ORDER` samples only warm the filter up."""
    starts = np.arange(len(frames)) * frames.shape[1] + TRACT_ORDER + 1 - taps.shape[1]
    return filter_at(frames.ravel(), starts, taps, WIDTH)


@kernel
def _integrate(frames: Floats) -> None:
    for row in frames:
        total = 0.0
        for i in range(len(row)):
            total = LEAK * total + row[i]
            row[i] = total


@kernel
def _cut_cycles(derivatives: Floats, periods: Doubles, cycles: Doubles, closures: Indices) -> None:
    """Find the first closure after each centre, and resample the period that leads up to it."""
    for frame in range(len(derivatives)):
        row, period = derivatives[frame], periods[frame]
        closure = WIDTH // 2
        for at in range(WIDTH // 2, WIDTH // 2 + int(period) + 1):
            if row[at] < row[closure]:
                closure = at
        closures[frame] = closure
        for point in range(POINTS):
            position = closure - period * (-point % POINTS) / POINTS
            at = int(position)
            cycles[frame, point] = row[at] + (position - at) * (row[at + 1] - row[at])
