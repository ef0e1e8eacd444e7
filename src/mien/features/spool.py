"""A recording's audio in a scratch file, so that its length costs no memory."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from mien.corpus.stream import Floats
from mien.files import cache_folder

_SAMPLE_SIZE = np.dtype(np.float32).itemsize
_KEPT_IN_MEMORY = 1 << 22


class Spool:
    """Samples that can be appended to, and sliced like an array."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def __len__(self) -> int:
        return self._file.seek(0, os.SEEK_END) // _SAMPLE_SIZE

    def __getitem__(self, stretch: slice, /) -> Floats:
        start, stop, _ = stretch.indices(len(self))
        self._file.seek(start * _SAMPLE_SIZE)
        content = self._file.read(max(0, stop - start) * _SAMPLE_SIZE)
        return np.frombuffer(content, np.float32).copy()

    def append(self, samples: Floats) -> None:
        self._file.seek(0, os.SEEK_END)
        self._file.write(samples.tobytes())


@contextmanager
def open_spool() -> Iterator[Spool]:
    # The system's folder for temporary files is often held in memory.
    with tempfile.SpooledTemporaryFile(_KEPT_IN_MEMORY, dir=str(cache_folder("scratch"))) as file:
        yield Spool(file)
