"""The shape of a glottal pulse: NAQ, QOQ, H1–H2, PSP and Rd."""

from functools import cache

import numpy as np

from mien.corpus.stream import Indices
from mien.features.voice.filters import Doubles
from mien.features.voice.glottis import POINTS

HARMONICS = 8
RIPPLE = 0.25
"""PSP ignores flow below this share of the peak, or ripple in the closed phase would rule it."""
RD_VALUES = np.linspace(0.3, 2.7, 97)

_PHASE = np.arange(POINTS) / POINTS
# PSP fits its parabola below the first null of a constant flow's spectrum, which lies at F0.
_LOW_FREQUENCIES = np.linspace(0, 0.75, 7)
_LOW_DFT = np.exp(-2j * np.pi * np.outer(_PHASE, _LOW_FREQUENCIES))
_CURVATURE = _LOW_FREQUENCIES**2 - np.mean(_LOW_FREQUENCIES**2)


def pulse_shape(cycles: Doubles) -> dict[str, Doubles]:
    """Columns for (frames, POINTS) periods of the flow's derivative, each starting at closure."""
    derivative = cycles - cycles.mean(axis=1, keepdims=True)
    flow = derivative.cumsum(axis=1) / POINTS
    # Some flow is left at closure, so start from the least to keep the pulse in one piece.
    from_least = (flow.argmin(axis=1, keepdims=True) + np.arange(POINTS)) % POINTS
    flow = np.take_along_axis(flow, from_least, axis=1)
    flow = flow - flow[:, :1]
    peak = flow.max(axis=1)
    crest = np.maximum(0, flow - RIPPLE * peak[:, None])
    levels = _harmonic_levels(derivative)
    return {
        "naq": peak / -derivative.min(axis=1),
        "qoq": (flow > peak[:, None] / 2).mean(axis=1),
        "h1_h2": levels[:, 0] - levels[:, 1],
        "psp": _spectral_decay(crest) / _spectral_decay(np.ones(POINTS)),
        "rd": _nearest_rd(levels),
    }


def _harmonic_levels(cycles: Doubles) -> Doubles:
    """(frames, HARMONICS) in dB, about their mean."""
    levels: Doubles = 20 * np.log10(np.abs(np.fft.rfft(cycles)[:, 1 : HARMONICS + 1]))
    levels -= levels.mean(axis=1, keepdims=True)
    return levels


def _spectral_decay(flow: Doubles) -> Doubles:
    """Proportional to a in the least-squares fit of a·f² + b to the pulse's log spectrum."""
    decay: Doubles = np.log(np.hypot(flow @ _LOW_DFT.real, flow @ _LOW_DFT.imag)) @ _CURVATURE
    return decay


def _nearest_rd(levels: Doubles) -> Doubles:
    """The Rd of the LF pulse whose harmonics are nearest. Levels survive a microphone's phase."""
    models = _lf_levels()
    nearest: Indices = ((models**2).sum(axis=1) - 2 * levels @ models.T).argmin(axis=1)
    return RD_VALUES[nearest]


@cache
def _lf_levels() -> Doubles:
    """Harmonic levels of the Liljencrants–Fant pulse at each of `RD_VALUES` (Fant 1995)."""
    # The flow peaks at tp and falls fastest at te; ta is the time that it then takes to close.
    rd, t = RD_VALUES[:, None], np.arange(512) / 512
    ta, rk = (4.8 * rd - 1) / 100, (22.4 + 11.8 * rd) / 100
    tp = 2 * (0.11 * rd / (0.5 + 1.2 * rk) - ta) / rk
    te = tp * (1 + rk)

    epsilon = 1 / ta
    for _ in range(30):
        epsilon = -np.expm1(-epsilon * (1 - te)) / ta
    closing = (np.exp(-epsilon * (1 - te)) - np.exp(-epsilon * np.abs(t - te))) / (epsilon * ta)
    opening = -np.sin(np.pi * t / tp) / np.sin(np.pi * te / tp)

    # Bisect for the growth rate at which the flow returns to zero.
    alpha = np.full_like(rd, 12.0)
    for step in 8 / 2 ** np.arange(14):
        pulses = np.where(t < te, opening * np.exp(alpha * (t - te)), closing)
        alpha += step * np.sign(pulses.sum(axis=1, keepdims=True))
    return _harmonic_levels(pulses)
