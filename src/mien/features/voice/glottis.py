"""The glottal flow's derivative, by iterative adaptive inverse filtering.

This is GFM-IAIF (Perrotin and McLoughlin 2019). Its third-order glottis keeps the spectral tilt
in the source, where the original IAIF leaves part of it in the vocal tract and so lowers Rd.
"""

from dataclasses import dataclass

import numpy as np

from mien.compiled import kernel
from mien.corpus.stream import Floats, Indices
from mien.features.voice.filters import Doubles, filter_at, frames_at, hann, inverse_filter

WIDTH = 640
TRACT_ORDER = 18
GLOTTIS_ORDER = 3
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

    untilted = integral
    for _ in range(GLOTTIS_ORDER):
        untilted = _apply(_fit(untilted, 1), untilted)
    tract = _fit(untilted, TRACT_ORDER)
    glottis = _fit(_apply(tract, integral), GLOTTIS_ORDER)
    tract = _fit(_apply(glottis, integral), TRACT_ORDER)
    derivative = _apply(tract, speech)

    # Microphones differ in polarity. Upright, closure is a trough of the derivative and a peak
    # of the residual.
    whitening = _fit(speech, TRACT_ORDER)
    skew = _skewness(_apply(whitening, speech)) - _skewness(derivative)
    polarity = np.copysign(np.float32(1), skew)[:, None]

    cycles, closures = np.empty((len(centres), POINTS)), np.empty_like(centres)
    _cut_cycles(derivative * polarity, periods, cycles, closures)
    return Source(cycles, centres - WIDTH // 2 + closures, whitening * polarity)


def _fit(frames: Floats, order: int) -> Floats:
    return inverse_filter(frames[:, -WIDTH:] * _WINDOW, order)


def _apply(taps: Floats, frames: Floats) -> Floats:
    """Filter each frame, which loses its first samples to warming the filter up."""
    count, width = frames.shape
    return filter_at(frames.ravel(), np.arange(count) * width, taps, width + 1 - taps.shape[1])


def _skewness(frames: Floats) -> Floats:
    energy = frames * frames * _WINDOW
    skewness: Floats = (energy * frames).sum(axis=1) / energy.sum(axis=1) ** 1.5
    return skewness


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
