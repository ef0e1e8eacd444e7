"""NumPy's `.npy` files and `.npz` archives, never unpickled."""

import io
import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mien.corpus.arrays import as_rows
from mien.corpus.stream import Floats
from mien.errors import MienError
from mien.formats.limits import check_array, check_file, open_archive, reading

_MAX_HEADER = 10_000
"""Bytes, as in NumPy."""


def read_npy(path: Path) -> Floats:
    check_file(path)
    with reading(path, "a NumPy array"), path.open("rb") as file:
        return _read(file, path, str(path))


class Archive(Mapping[str, Floats]):
    """The arrays of an `.npz` file by clip id, each read when it is asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._zip = open_archive(path)
        self._members = {name.removesuffix(".npy"): name for name in self._zip.namelist()}

    def __len__(self) -> int:
        return len(self._members)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def __getitem__(self, key: str) -> Floats:
        member = self._members[key]
        with reading(self.path, "NumPy arrays"), self._zip.open(member) as file:
            assert isinstance(file, io.BufferedIOBase)
            return _read(file, self.path, f"{key!r} in {self.path}")


def _read(file: io.BufferedIOBase, path: Path, what: str) -> Floats:
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    size = file.read(2 if is_first_version else 4)
    header = size + file.read(min(int.from_bytes(size, "little"), _MAX_HEADER))
    shape, is_fortran, dtype = _parse_header(header, is_first_version)
    if dtype.hasobject:
        raise MienError(f"{what} is pickled, which could run code; save it as an array of numbers.")
    check_array(path, shape, dtype.itemsize)
    content = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
    if file.readinto(content.data) < len(content):
        raise ValueError("it ends early")
    return as_rows(content.view(dtype).reshape(shape, order="F" if is_fortran else "C"), what)


@lru_cache(1 << 12)
def _parse_header(
    header: bytes, is_first_version: bool
) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Parsing takes longer than reading a clip's numbers, and a corpus has few shapes."""
    npy = np.lib.format
    parse = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    return parse(io.BytesIO(header))
