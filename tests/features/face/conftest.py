from dataclasses import dataclass

import numpy as np
import pytest
from skimage import data as photographs
from skimage.transform import resize

from mien.corpus.stream import Layout, Stream
from mien.features.face import face_extractor


@dataclass
class Still:
    time: float
    pixels: np.ndarray
    reads: int = 0

    def rgb(self):
        self.reads += 1
        return self.pixels


@pytest.fixture(scope="session")
def scene():
    """Paste a public-domain portrait onto grey, once for each (left, top, side)."""
    portrait = photographs.astronaut()[20:220, 125:325]

    def paste(*places, shape=(360, 640)):
        pixels = np.full((*shape, 3), 128, np.uint8)
        for left, top, side in places:
            pixels[top : top + side, left : left + side] = 255 * resize(portrait, (side, side))
        return pixels

    return paste


@pytest.fixture(scope="session")
def film():
    """Pictures from arrays, at given times or 10 a second."""

    def pictures(frames, times=None):
        times = np.arange(len(frames)) / 10 if times is None else times
        return [Still(time, pixels) for time, pixels in zip(times, frames, strict=True)]

    return pictures


@pytest.fixture(scope="session")
def extract():
    def run(pictures, name="geometry"):
        extractor = face_extractor(name)
        return Stream.concatenate([*map(extractor.push, pictures), extractor.finish()])

    return run


@pytest.fixture(scope="session")
def as_tracks():
    """Rows of 136 values as a stream at `rate`, or without a clock."""

    def stream(values, rate=10):
        edges = np.arange(len(values) + 1) / (rate or 1)
        intervals = np.column_stack([edges[:-1], edges[1:]]) if rate else None
        return Stream(Layout.numbered(values.shape[1]), values.astype(np.float32), intervals)

    return stream
