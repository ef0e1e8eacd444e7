"""The PCA that shrinks very wide features, such as LGBP-TOP's, fitted on training steps."""

from dataclasses import replace

import numpy as np

from mien.corpus.store import Modality
from mien.corpus.stream import Floats, Indices
from mien.training.scaling import sample

_FIT_VALUES = 1 << 26
_BLOCK = 256


def principal_components(modality: Modality, steps: Indices) -> Floats:
    """(compressed columns, size). The mean is not kept, since scaling centres the result."""
    from sklearn.decomposition import PCA  # Slow to import, and seldom needed.

    compression = modality.layout.compression
    assert compression is not None
    rows = sample(modality.values, steps[modality.present[steps]], _FIT_VALUES)
    rows = np.nan_to_num(rows[:, compression.start :], copy=False)
    components = np.zeros((rows.shape[1], compression.size), np.float32)
    if (size := min(compression.size, len(rows) - 1, rows.shape[1])) > 0:
        pca = PCA(size, copy=False, svd_solver="randomized", random_state=0)
        components[:, :size] = pca.fit(rows).components_.T
    return components


def compressed(modality: Modality, steps: Indices, components: Floats) -> Modality:
    """`modality` with its last columns projected. Only the rows at `steps` are filled in."""
    start = modality.values.shape[1] - len(components)
    values = np.zeros((len(modality.values), start + components.shape[1]), np.float32)
    for done in range(0, len(steps), _BLOCK):
        block = steps[done : done + _BLOCK]
        rows = modality.values[block]
        values[block] = np.hstack([rows[:, :start], np.nan_to_num(rows[:, start:]) @ components])
    return replace(modality, values=values)
