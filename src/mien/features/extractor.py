"""What the decoder hands to an extractor, and what it gets back."""

from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from mien.corpus.stream import Floats, Layout, Stream

SAMPLE_RATE = 16_000

Piece = TypeVar("Piece", contravariant=True)


class Picture(Protocol):
    """A decoded video frame, whose pixels are converted only if they are asked for."""

    @property
    def time(self) -> float:
        """Seconds on the recording's clock."""

    def rgb(self) -> NDArray[np.uint8]:
        """(height, width, 3), upright."""


class Extractor(Protocol[Piece]):
    """Turns one recording into one stream, piece by piece and in bounded memory.

    How the input is cut into pieces does not change the output.
    """

    @property
    def layout(self) -> Layout: ...

    @property
    def lookahead(self) -> float | None:
        """Seconds of input needed beyond a row's end, or None if it takes the whole recording."""

    def push(self, piece: Piece) -> Stream:
        """Take the next piece, and return the rows that it completes, which may be none."""

    def finish(self) -> Stream:
        """Return the remaining rows."""


VoiceExtractor = Extractor[Floats]
"""Takes gapless mono samples at `SAMPLE_RATE`. Its clock starts at the first one."""

FaceExtractor = Extractor[Picture]
"""Takes pictures in order, and keeps their clock."""
