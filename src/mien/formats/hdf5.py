"""HDF5 files, read without following them into other files.

This uses h5py's low-level interface, which takes half the time on many small arrays.
"""

from pathlib import Path
from typing import Any

import numpy as np
from h5py import h5d, h5g, h5l, h5o, h5s
from numpy.typing import NDArray

from mien.formats.limits import check_array


def names(group: h5g.GroupID) -> list[str]:
    found: list[bytes] = []
    group.links.iterate(found.append)
    return [name.decode() for name in found]


def member(group: h5g.GroupID, name: str) -> Any:
    """The group or dataset `name`, if it is in this file."""
    links, encoded = group.links, name.encode()
    if not links.exists(encoded):
        raise ValueError(f"it lacks {name!r}")
    if links.get_info(encoded).type != h5l.TYPE_HARD:
        raise ValueError(f"{name!r} is a link, which could lead to another file")
    return h5o.open(group, encoded)


def read_array(path: Path, group: h5g.GroupID, name: str) -> NDArray[Any]:
    """The whole of the dataset `name`, in a group of the file at `path`."""
    dataset = member(group, name)
    storage = dataset.get_create_plist()
    layout = storage.get_layout()
    if storage.get_external_count() or layout == h5d.VIRTUAL:
        raise ValueError(f"{name!r} keeps its data in another file")
    shape, dtype = dataset.shape, dataset.dtype
    check_array(path, shape, dtype.itemsize)
    if layout == h5d.CHUNKED:
        check_array(path, storage.get_chunk(), dtype.itemsize)
    array = np.empty(shape, dtype)
    dataset.read(h5s.ALL, h5s.ALL, array)
    return array
