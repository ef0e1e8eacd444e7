"""How much neighbouring cycles differ: jitter, shimmer and the harmonics-to-noise ratio."""

import math

import numpy as np

from mien.compiled import kernel
from mien.corpus.stream import Floats, Indices
from mien.features.voice.filters import Doubles, known_mean, vertex

SIDE = 2
"""The cycles compared on each side of the one at a frame's centre."""

# Beyond these, two stretches are not neighbouring cycles of one voice.
LEAST_LIKENESS = 0.3
PERIOD_FACTOR = 1.3
AMPLITUDE_FACTOR = 1.6


def perturbation(signal: Floats, centres: Indices, periods: Doubles) -> dict[str, Doubles]:
    """Columns for voiced frames, whose periods are in samples."""
    lengths, likeness = np.full((2, 2 * SIDE, len(centres)), np.nan)
    amplitudes = np.full((2 * SIDE + 1, len(centres)), np.nan)
    _follow_cycles(signal, centres, periods, lengths, likeness, amplitudes)
    harmonic = np.minimum(known_mean(likeness), 1 - 1e-4)
    return {
        "jitter": _local_change(lengths, PERIOD_FACTOR),
        "shimmer": _local_change(amplitudes, AMPLITUDE_FACTOR),
        "hnr": 10 * np.log10(harmonic / (1 - harmonic)),
    }


def _local_change(values: Doubles, largest_factor: float) -> Doubles:
    """The mean difference between successive rows, as a fraction of the mean."""
    low, high = np.minimum(values[:-1], values[1:]), np.maximum(values[:-1], values[1:])
    return known_mean(np.where(high < largest_factor * low, high - low, np.nan)) / known_mean(
        values
    )


@kernel
def _follow_cycles(
    signal: Floats,
    centres: Indices,
    periods: Doubles,
    lengths: Doubles,
    likeness: Doubles,
    amplitudes: Doubles,
) -> None:
    """Start at the largest peak near each centre, and step outwards by matching waveforms."""
    for frame in range(len(centres)):
        period = int(periods[frame] + 0.5)
        peak = centres[frame]
        for at in range(centres[frame] - period // 2, centres[frame] + period // 2 + 1):
            if abs(signal[at]) > abs(signal[peak]):
                peak = at
        amplitudes[SIDE, frame] = _amplitude(signal, peak, period)

        for direction in range(-1, 2, 2):
            mark = peak
            for step in range(1, SIDE + 1):
                length, match = _next_cycle(signal, mark, period, direction)
                if not match > LEAST_LIKENESS:
                    break
                mark += direction * int(length + 0.5)
                cycle = SIDE + direction * step
                amplitudes[cycle, frame] = _amplitude(signal, mark, period)
                between = cycle - (direction > 0)
                lengths[between, frame], likeness[between, frame] = length, match


@kernel
def _next_cycle(signal: Floats, mark: int, period: int, direction: int) -> tuple[float, float]:
    """The distance to the stretch most like the cycle around `mark`, and their correlation."""
    cycle = signal[mark - period // 2 :]
    best_length, best = 0.0, 0.0
    left = middle = 2.0  # above any correlation, so the range's edge is never a peak
    for lag in range(int(0.8 * period) - 1, int(1.25 * period) + 2):
        other = signal[mark - period // 2 + direction * lag :]
        product = own = others = np.float32(0)
        for i in range(period):
            product += cycle[i] * other[i]
            own += cycle[i] * cycle[i]
            others += other[i] * other[i]
        right = float(product) / math.sqrt(float(own) * float(others))
        if left < middle >= right:
            offset, height = vertex(left, middle, right)
            if height > best:
                best_length, best = lag - 1 + offset, height
        left, middle = middle, right
    return best_length, best


@kernel
def _amplitude(signal: Floats, mark: int, period: int) -> float:
    """The size of the pulse at `mark`, under a bell that spans two fifths of a period."""
    reach, total = period // 5, 0.0
    for offset in range(-reach, reach + 1):
        bell = (1 - (offset / (reach + 1)) ** 2) ** 2
        total += (bell * signal[mark + offset]) ** 2
    return math.sqrt(total)
