"""Simulated vowels whose glottal pulses are known exactly, and those pulses' true measures."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import integrate, optimize, signal

from mien.corpus.stream import Stream
from mien.features.voice import voice_extractor

RATE = 16_000
FORMANTS = {
    "a": (730, 1090, 2440),
    "e": (530, 1840, 2480),
    "i": (270, 2290, 3010),
    "o": (570, 840, 2410),
    "u": (300, 870, 2240),
}
UPPER_FORMANTS = (3500, 4500, 5500, 6500, 7500)
BANDWIDTHS = (80, 90, 120, 150, 200, 250, 300, 350)


def extract(samples, name="covarep", cuts=()):
    extractor = voice_extractor(name)
    pieces = np.split(np.asarray(samples, np.float32), sorted(cuts))
    return Stream.concatenate([*map(extractor.push, pieces), extractor.finish()])


def table(samples, name="covarep"):
    stream = extract(samples, name)
    return pd.DataFrame(stream.values, stream.intervals.mean(axis=1), stream.layout.columns)


def steady(samples):
    """Each column's median, away from the ends."""
    return table(samples).iloc[10:-10].median()


@cache
def lf_pulse(rd):
    """The LF flow derivative as a function of phase in [0, 1), and its closure (Fant 1995)."""
    ra, rk = (-1 + 4.8 * rd) / 100, (22.4 + 11.8 * rd) / 100
    rg = rk / (4 * (0.11 * rd / (0.5 + 1.2 * rk) - ra))
    tp, te = 1 / (2 * rg), (1 + rk) / (2 * rg)
    eps = optimize.brentq(lambda e: e * ra - 1 + np.exp(-e * (1 - te)), 1e-3, 1e4)

    def opening(t, alpha):
        return -np.exp(alpha * (t - te)) * np.sin(np.pi * t / tp) / np.sin(np.pi * te / tp)

    def closing(t):
        return -(np.exp(-eps * (t - te)) - np.exp(-eps * (1 - te))) / (eps * ra)

    returned = integrate.quad(closing, te, 1)[0]
    alpha = optimize.brentq(lambda a: integrate.quad(opening, 0, te, (a,))[0] + returned, -10, 100)
    return lambda t: np.where(t < te, opening(t, alpha), closing(np.maximum(t, te))), te


def vowel(f0=120.0, rd=1.0, name="a", *, seconds=0.6, periods=None, gains=None, snr=None):
    """LF pulses through formants. `periods` (s) and `gains` give each cycle its own."""
    if periods is None:
        periods = np.full(int(seconds * f0), 1 / f0)
    pulse, closure = lf_pulse(rd)
    closures = np.append(0, np.cumsum(periods))
    time = np.arange(0, closures[-1], 1 / (4 * RATE))
    cycle, phase = np.divmod(np.interp(time, closures, np.arange(len(closures))) + closure, 1)
    source = pulse(phase) * (
        1 if gains is None else np.resize(gains, len(closures))[cycle.astype(int)]
    )
    sound = signal.resample_poly(source, 1, 4)
    for formant, bandwidth in zip(FORMANTS[name] + UPPER_FORMANTS, BANDWIDTHS, strict=True):
        pole = np.exp((2j * formant - bandwidth) * np.pi / RATE)
        sound = signal.lfilter([1], np.poly([pole, pole.conjugate()]), sound)
    sound *= 0.1 / sound.std()
    if snr is not None:
        sound += np.random.default_rng(0).normal(0, 0.1 * 10 ** (-snr / 20), len(sound))
    return sound.astype(np.float32)


def true_shape(rd):
    """Each measure by its published definition, on the pulse itself."""
    pulse, _ = lf_pulse(rd)
    derivative = pulse(np.arange(4096) / 4096)
    flow = np.cumsum(derivative) / 4096
    harmonics = np.abs(np.fft.rfft(derivative))
    return {
        "naq": np.ptp(flow) / -derivative.min(),
        "qoq": np.mean(flow > flow.max() / 2),
        "h1_h2": 20 * np.log10(harmonics[1] / harmonics[2]),
        "psp": _parabola(flow[::32] / flow.max()) / _parabola(np.ones(128)),
        "rd": rd,
    }


def _parabola(flow):
    """Widen the fit of a·k² + b to the spectrum until its error reaches 1% (Alku et al. 1997)."""
    levels = 20 * np.log10(np.abs(np.fft.rfft(flow, 2048)) + 1e-3)
    for size in range(3, len(levels)):
        squares, part = np.arange(size) ** 2, levels[:size]
        fit = np.polyfit(squares, part, 1)
        if np.sum((part - np.polyval(fit, squares)) ** 2) >= 0.01 * np.sum(part**2):
            break
    return fit[0]
