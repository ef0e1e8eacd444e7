"""Local Gabor binary patterns from three orthogonal planes (Almaev and Valstar 2013)."""

import functools
from collections import deque

import numpy as np
import scipy  # It loads `fft` at first use, which commands without this descriptor are spared.
from numpy.typing import NDArray

from mien.compiled import kernel
from mien.corpus.stream import Floats

WAVELENGTHS = (4.0, 8.0, 16.0)  # in pixels
ORIENTATIONS = (0, 30, 60, 90, 120, 150)  # in degrees
PLANES = ("xy", "xt", "yt")
BANDS = 4
BINS = 59
CROP = 128
REACH = 15  # of a filter; with one more for the patterns, the crop's middle 96 pixels are coded

COLUMNS = tuple(
    f"lgbp_{wavelength:.0f}px_{orientation}deg_band{band}_{plane}_{pattern}"
    for wavelength in WAVELENGTHS
    for orientation in ORIENTATIONS
    for band in range(BANDS)
    for plane in PLANES
    for pattern in range(BINS)
)


class LgbpTop:
    """Describes the latest three of a run of aligned crops."""

    def __init__(self) -> None:
        self._responses: deque[Floats] = deque(maxlen=3)

    def describe(self, grey: Floats, *, restart: bool) -> Floats:
        """The shares of each pattern. A new run starts as if its first crop had been held."""
        self._responses.extend([gabor_magnitudes(grey)] * (3 if restart else 1))
        before, middle, after = self._responses
        counts = _count_patterns(before, middle, after, _uniform_bins())
        shares: Floats = (counts / counts.sum(axis=-1, keepdims=True)).astype(np.float32).ravel()
        return shares


def gabor_magnitudes(grey: Floats) -> Floats:
    """(filters, 98, 98): the responses wherever a filter lies wholly inside the crop."""
    responses = scipy.fft.ifft2(scipy.fft.fft2(grey) * _filter_spectra(), overwrite_x=True)
    magnitudes: Floats = np.abs(responses[:, 2 * REACH :, 2 * REACH :])
    return magnitudes


@functools.cache
def _filter_spectra() -> NDArray[np.complex64]:
    y, x = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1]
    filters = []
    for wavelength in WAVELENGTHS:
        envelope = np.exp(-(x**2 + y**2) / (2 * (0.4 * wavelength) ** 2))
        envelope /= envelope.sum()
        for angle in np.radians(ORIENTATIONS):
            wave = np.exp(2j * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / wavelength)
            filters.append(envelope * (wave - (envelope * wave).sum()))  # blind to brightness
    return np.asarray(scipy.fft.fft2(filters, (CROP, CROP)), np.complex64)


@functools.cache
def _uniform_bins() -> NDArray[np.uint8]:
    """A bin for each of the 58 rings of bits that change at most twice, and one for the rest."""
    codes = np.arange(256, dtype=np.uint8)
    uniform = np.bitwise_count(codes ^ (codes << 1 | codes >> 7)) <= 2
    return np.where(uniform, np.cumsum(uniform) - 1, BINS - 1).astype(np.uint8)


@kernel
def _count_patterns(
    before: Floats, middle: Floats, after: Floats, bins: NDArray[np.uint8]
) -> NDArray[np.int32]:
    filters, height, width = middle.shape
    counts = np.zeros((filters, BANDS, len(PLANES), BINS), np.int32)
    codes = np.empty((len(PLANES), width - 2), np.uint8)
    for f in range(filters):
        b, m, a = before[f], middle[f], after[f]
        for y in range(1, height - 1):
            up, down = y - 1, y + 1
            for left in range(width - 2):
                x, right = left + 1, left + 2
                codes[0, left] = _code(
                    (m[up, left], m[up, x], m[up, right]),
                    (m[y, left], m[y, x], m[y, right]),
                    (m[down, left], m[down, x], m[down, right]),
                )
                codes[1, left] = _code(
                    (b[y, left], b[y, x], b[y, right]),
                    (m[y, left], m[y, x], m[y, right]),
                    (a[y, left], a[y, x], a[y, right]),
                )
                codes[2, left] = _code(
                    (b[up, x], b[y, x], b[down, x]),
                    (m[up, x], m[y, x], m[down, x]),
                    (a[up, x], a[y, x], a[down, x]),
                )
            band = counts[f, up * BANDS // (height - 2)]
            for left in range(width - 2):
                for plane in range(len(PLANES)):
                    band[plane, bins[codes[plane, left]]] += 1
    return counts


Triple = tuple[float, float, float]


@kernel
def _code(top: Triple, row: Triple, bottom: Triple) -> int:
    """A bit for each neighbour that is no less than the centre, clockwise from the top left."""
    ring = (top[0], top[1], top[2], row[2], bottom[2], bottom[1], bottom[0], row[0])
    code = 0
    for bit in range(8):
        code |= (ring[bit] >= row[1]) << bit
    return code
