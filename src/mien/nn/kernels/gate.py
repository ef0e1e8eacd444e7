"""HGMN's modality gate and its derivative. `h` holds a dense (N, C) array for each modality."""

import math

import numpy as np

from mien.compiled import kernel
from mien.nn.arrays import Array


@kernel
def forward(h: tuple[Array, ...], z: Array, s: Array) -> None:
    steps, size = z.shape
    for m, state in enumerate(h):
        for t in range(steps):
            a = np.float32(0)
            for j in range(size):
                a += state[t, j]
            s[t, m] = a / size
    for weights in s:
        # With the array's own `max` and `sum`, numba would import SciPy to load this.
        top, total = weights[0], np.float32(0)
        for weight in weights:
            top = max(top, weight)
        for m in range(len(h)):
            weights[m] = math.exp(weights[m] - top)
            total += weights[m]
        weights /= total
    for m, state in enumerate(h):
        for t in range(steps):
            weight = s[t, m]
            for j in range(size):
                z[t, j] += weight * state[t, j]


@kernel
def backward(h: tuple[Array, ...], z: Array, s: Array, d_z: Array, d_h: tuple[Array, ...]) -> None:
    steps, size = z.shape
    for m in range(len(h)):
        state, d_state = h[m], d_h[m]
        for t in range(steps):
            # Raising a modality's mean moves z towards that modality, in proportion to its weight.
            weight, d_a = s[t, m], np.float32(0)
            for j in range(size):
                d_a += d_z[t, j] * (state[t, j] - z[t, j])
            d_a /= np.float32(size)
            for j in range(size):
                d_state[t, j] = weight * (d_z[t, j] + d_a)
