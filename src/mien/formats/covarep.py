"""COVAREP's MATLAB files: `features`, a row for each frame, and their `names`."""

from pathlib import Path

import numpy as np

from mien.corpus import clocks
from mien.corpus.stream import Layout, Stream
from mien.formats.limits import check_array, reading
from mien.formats.tables import column_key

RATE = 100.0
"""COVAREP's default. Its files do not record the rate."""


def recognises(head: str) -> bool:
    return head.startswith("MATLAB ")


def read(path: Path) -> Stream:
    from scipy.io import loadmat, whosmat  # A third of a second, which other formats need not pay.

    with reading(path, "COVAREP's .mat"), path.open("rb") as file:
        for _, shape, _ in whosmat(file):
            check_array(path, shape, 8)
        content = loadmat(file, variable_names=("features", "names"))
        if "features" not in content:
            raise ValueError("it has no variable `features`")
        with np.errstate(over="ignore"):
            rows = np.asarray(content["features"], np.float32)
        frames, width = rows.shape
        names = tuple(column_key(name.item()) for name in np.ravel(content.get("names", ())))
    layout = Layout(columns=names) if len(names) == width else Layout.numbered(width)
    return Stream(layout, rows, clocks.at_rate(frames, RATE))
