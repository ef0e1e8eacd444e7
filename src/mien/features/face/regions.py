"""Tilted squares of a picture. A point is a complex number x + iy, in pixels, with y downwards."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mien.compiled import kernel
from mien.corpus.stream import Floats

Pixels = NDArray[np.uint8]
Points = NDArray[np.complex128]


@dataclass(frozen=True)
class Region:
    """A square whose top edge, from left to right, is the vector `edge`."""

    centre: complex
    edge: complex

    @property
    def side(self) -> float:
        return abs(self.edge)

    def locate(self, points: Points) -> Points:
        """Where points of the crop, which runs from 0 to 1 on both axes, lie in the picture."""
        return self.centre + (points - (0.5 + 0.5j)) * self.edge

    def holds(self, other: "Region") -> bool:
        """Whether the other square's centre lies on the face that this one surrounds."""
        return abs(self.centre - other.centre) < self.side / 3

    def distance(self, other: "Region") -> float:
        """How far two squares differ in place, size and tilt, in sides of the smaller one."""
        difference = abs(self.centre - other.centre) + abs(self.edge - other.edge) / 2
        return difference / min(self.side, other.side)

    def crop(self, pixels: Pixels, size: int) -> Floats:
        """(size, size, 3) from 0 to 1, and black beyond the picture."""
        # A bilinear tap spans two pixels; a stronger reduction takes 2 × 2, against aliasing.
        taps = 1 if self.side < 4 * size else 2
        corner = self.centre - (0.5 + 0.5j) * self.edge
        return _resample(np.ascontiguousarray(pixels), corner, self.edge, size, taps)


@kernel
def _resample(pixels: Pixels, corner: complex, edge: complex, size: int, taps: int) -> Floats:
    height, width, _ = pixels.shape
    crop = np.zeros((size, size, 3), np.float32)
    step = edge / (size * taps)
    first = corner + (0.5 + 0.5j) * (step - 1)  # from pixels' corners to their centres
    share = 1 / (255 * taps * taps)
    for row in range(size * taps):
        line = crop[row // taps]
        for tap in range(taps):
            start = first + complex(tap, row) * step
            for column in range(size):
                point = start + column * (taps * step)
                if not (0 <= point.real < width - 1 and 0 <= point.imag < height - 1):
                    continue
                right, down = point.real - int(point.real), point.imag - int(point.imag)
                # Unsigned indices spare numba its check for negative ones.
                x0, x1 = np.uint32(point.real), np.uint32(point.real + 1)
                y0, y1 = np.uint32(point.imag), np.uint32(point.imag + 1)
                for colour in range(3):
                    above = (1 - right) * pixels[y0, x0, colour] + right * pixels[y0, x1, colour]
                    below = (1 - right) * pixels[y1, x0, colour] + right * pixels[y1, x1, colour]
                    line[column, colour] += share * (above + down * (below - above))
    return crop
