"""How well each 10 ms of audio fits each English phone, by CMU Sphinx's acoustic model.

A phone has three states. In each of three streams (cepstra, their slopes and their curvatures), a
state is its own mixture of the phone's 128 Gaussians. Only the states that ignore a phone's
neighbours are used, which makes scoring them all two matrix products.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pocketsphinx import get_model_path
from scipy.fft import dct, rfft
from scipy.ndimage import uniform_filter1d

from mien.corpus.stream import Floats
from mien.features.extractor import SAMPLE_RATE

FRAME_RATE = 100
PHONES = (
    "+NSN+", "+SPN+", "AA", "AE", "AH", "AO", "AW", "AY", "B", "CH", "D", "DH", "EH", "ER", "EY",
    "F", "G", "HH", "IH", "IY", "JH", "K", "L", "M", "N", "NG", "OW", "OY", "P", "R", "S", "SH",
    "SIL", "T", "TH", "UH", "UW", "V", "W", "Y", "Z", "ZH",
)  # fmt: skip
STATES = 3

_STREAMS, _GAUSSIANS, _CEPSTRA, _STATES_IN_FILE = 3, 128, 13, 5126
# The front end that the model was trained with: its feat.params, and Sphinx's defaults.
_HOP, _LENGTH, _FFT = SAMPLE_RATE // FRAME_RATE, 410, 512
_BANDS, _LOWEST_HZ, _HIGHEST_HZ, _LIFTER, _EMPHASIS = 25, 130, 6800, 22, 0.97
_WORST_FIT = -12.0  # nats below the best Gaussian, so that one odd frame cannot veto a word
_FRAMES_AT_ONCE = 32  # their densities stay in the processor's cache


def score_states(samples: Floats) -> Floats:
    """(frames, phones, states): log-likelihoods, relative to each frame's best state."""
    features = _features(samples)
    gaussians, weights = _model()
    blocks = []
    for first in range(0, features.shape[1], _FRAMES_AT_ONCE):
        x = features[:, first : first + _FRAMES_AT_ONCE]
        fits = np.concatenate([x * x, x, np.ones_like(x[..., :1])], axis=2) @ gaussians
        fits -= fits.max(axis=2, keepdims=True)
        np.exp(np.maximum(fits, _WORST_FIT, out=fits), out=fits)
        by_phone = fits.reshape(_STREAMS, -1, len(PHONES), _GAUSSIANS).swapaxes(1, 2)
        blocks.append(np.log(by_phone @ weights).sum(axis=0).swapaxes(0, 1))
    scores: Floats = np.concatenate(blocks)
    scores -= scores.max(axis=(1, 2), keepdims=True)
    return scores


def _features(samples: Floats) -> Floats:
    """(streams, frames, cepstra), with each frame centred on its 10 ms."""
    padded = np.pad(samples, ((_LENGTH - _HOP) // 2 + 1, _LENGTH))
    emphasised = padded[1:] - _EMPHASIS * padded[:-1]
    frames = sliding_window_view(emphasised, _LENGTH)[::_HOP][: max(len(samples) // _HOP, 1)]
    power = np.abs(rfft(frames * np.hamming(_LENGTH).astype(np.float32), _FFT)) ** 2
    bands = _without_noise(power @ _mel_filters())
    lifter = 1 + _LIFTER / 2 * np.sin(np.pi * np.arange(_CEPSTRA) / _LIFTER)
    cepstra = dct(np.log(bands), norm="ortho")[:, :_CEPSTRA] * lifter
    cepstra -= cepstra.mean(axis=0)
    extended = np.pad(cepstra, ((3, 3), (0, 0)), mode="edge")
    slopes = extended[4:] - extended[:-4]
    return np.stack([cepstra, slopes[1:-1], slopes[2:] - slopes[:-2]], dtype=np.float32)


def _without_noise(bands: Floats) -> Floats:
    """Subtract steady noise, and add a trace of it: the model has never heard digital silence."""
    trace = 2e-6 * bands.mean() + 1e-20
    smooth = np.maximum(uniform_filter1d(bands, 5, axis=0), trace)
    noise = 1.5 * np.percentile(smooth, 10, axis=0)
    return np.asarray(bands * np.maximum(1 - noise / smooth, 0.15) + trace, np.float32)


@cache
def _mel_filters() -> Floats:
    """(FFT bins, bands): triangles of unit area, with their corners on bins."""
    mels = np.linspace(np.log1p(_LOWEST_HZ / 700), np.log1p(_HIGHEST_HZ / 700), _BANDS + 2)
    corners = sliding_window_view(np.round(700 * np.expm1(mels) * _FFT / SAMPLE_RATE), 3)
    bins = np.arange(_FFT // 2 + 1)
    triangles = [np.interp(bins, three, (0, 2 / np.ptp(three), 0)) for three in corners]
    return np.stack(triangles, axis=1, dtype=np.float32)


@cache
def _model() -> tuple[Floats, Floats]:
    """Log-densities as (streams, 2 · cepstra + 1, phones · Gaussians) factors of x², x and 1, and
    (streams, phones, Gaussians, states) mixture weights."""
    folder = Path(get_model_path("en-us/en-us"))
    means = _read_gaussians(folder / "means")
    variances = np.maximum(_read_gaussians(folder / "variances"), 1e-4)
    constant = (means**2 / variances + np.log(variances)).sum(axis=3, keepdims=True)
    factors = -0.5 * np.concatenate([1 / variances, -2 * means / variances, constant], axis=3)
    gaussians = factors.transpose(1, 3, 0, 2).reshape(_STREAMS, 2 * _CEPSTRA + 1, -1)

    # The file ends with a byte for each weight: its negated logarithm to base 1.0001, over 1024.
    codes = np.fromfile(folder / "sendump", np.uint8)[-_STREAMS * _GAUSSIANS * _STATES_IN_FILE :]
    context_free = codes.reshape(_STREAMS, _GAUSSIANS, -1)[..., : len(PHONES) * STATES]
    weights = (1.0001 ** (-1024.0 * context_free)).reshape(_STREAMS, _GAUSSIANS, -1, STATES)
    return gaussians, np.ascontiguousarray(weights.swapaxes(1, 2), np.float32)


def _read_gaussians(path: Path) -> Floats:
    """The numbers that lie between a parameter file's header and its four-byte checksum."""
    shape = (len(PHONES), _STREAMS, _GAUSSIANS, _CEPSTRA)
    return np.fromfile(path, "<f4")[-1 - np.prod(shape) : -1].reshape(shape)
