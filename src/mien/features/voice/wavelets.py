"""Kane and Gobl's measures of breathy against tense voice: peak slope (2011) and MDQ (2013)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mien.corpus.stream import Floats, Indices
from mien.features.voice.filters import HOP, Doubles, filter_at, zero_phase
from mien.features.voice.glottis import TRACT_ORDER, Source

SCALES = (64, 32, 16, 8, 4, 2, 1)
"""Octave bands from 125 Hz to 8 kHz."""
MDQ_BANDS = 5
PEAK_HOPS = 4
SEARCH = 0.2
"""MDQ looks for maxima within this fraction of a period from closure."""
SILENCE = 1e-5

_OFFSETS = np.arange(-64, 64)


def _wavelet(scale: int) -> Floats:
    t = np.arange(-4 * scale, 4 * scale + 1) / scale
    return np.asarray(-np.cos(np.pi * t) * np.exp(-(t**2) / 2), np.float32)


_WAVELETS = [_wavelet(scale) for scale in SCALES]
_OCTAVES = np.arange(len(SCALES)) - (len(SCALES) - 1) / 2


class OctaveBands:
    """A signal's wavelet decomposition, around frames that are a hop apart."""

    def __init__(self, signal: Floats, centres: Indices) -> None:
        self._start = centres[0] - (PEAK_HOPS // 2 + 1) * HOP
        self._bands = [zero_phase(signal, wavelet, self._start) for wavelet in _WAVELETS]

    def peak_slope(self) -> Doubles:
        """The slope, per octave, of log₁₀ of the bands' peaks. It is NaN in silence."""
        hops = np.array([np.abs(band).reshape(-1, HOP).max(axis=1) for band in self._bands], float)
        peaks = sliding_window_view(hops[:, 1:-1], PEAK_HOPS, axis=1).max(axis=2)
        slope = _OCTAVES @ np.log10(np.maximum(peaks, SILENCE)) / (_OCTAVES @ _OCTAVES)
        return np.where(peaks.max(axis=0) > SILENCE, slope, np.nan)

    def maxima_dispersion(self, source: Source, periods: Doubles) -> Doubles:
        """The mean distance, in periods, from closure to the maxima of the residual's bands."""
        starts = source.closures - self._start + _OFFSETS[0] - TRACT_ORDER
        outside = np.where(np.abs(_OFFSETS) > SEARCH * periods[:, None], np.float32(-np.inf), 0)
        distance = np.zeros(len(periods))
        for band in self._bands[:MDQ_BANDS]:
            # Filters commute, so whitening a band of speech gives that band of its residual.
            residual = filter_at(band, starts, source.whitening, len(_OFFSETS))
            distance += np.abs(_OFFSETS[(residual + outside).argmax(axis=1)])
        return distance / MDQ_BANDS / periods
