"""What 49 landmarks say: AVEC 2015's 316 geometric features, head pose and action-unit proxies."""

import numpy as np
from numpy.typing import NDArray

from mien.corpus.stream import Floats, Layout, Seconds
from mien.features.face.regions import Points
from mien.features.face.shape import MEAN_DEPTH, MEAN_SHAPE, NUMBERS, STABLE, align, at

Doubles = NDArray[np.float64]

# Each brow with its eye, and the mouth. Distances and angles run along these chains.
CHAINS = (
    (*range(17, 22), *range(36, 42)),
    (*range(26, 21, -1), 45, 44, 43, 42, 47, 46),
    (*range(48, 60), 61, 62, 63, 65, 66, 67),
)
PAIRS = np.array([chain[i : i + 2] for chain in CHAINS for i in range(len(chain) - 1)])
TRIPLES = np.array([chain[i : i + 3] for chain in CHAINS for i in range(len(chain) - 2)])

UP, DOWN, LEFT, RIGHT = -1j, 1j, -1, 1
EYE_CORNERS, UPPER_LIDS, LOWER_LIDS = (36, 39, 42, 45), (37, 38, 43, 44), (40, 41, 46, 47)
NOSE_BASE, LIP_CORNERS = (32, 33, 34), (48, 54)
# How far some points have moved in a direction, against other points, from the mean shape.
PROXIES = {
    "au01_inner_brow_raiser": ((21, 22), UP, EYE_CORNERS),
    "au02_outer_brow_raiser": ((17, 18, 25, 26), UP, EYE_CORNERS),
    "au04_brow_lowerer": ((21,), RIGHT, (22,)),
    "au05_upper_lid_raiser": (UPPER_LIDS, UP, EYE_CORNERS),
    "au07_lid_tightener": (LOWER_LIDS, UP, EYE_CORNERS),
    "au09_nose_wrinkler": ((31, 35), UP, EYE_CORNERS),
    "au10_upper_lip_raiser": ((50, 51, 52), UP, NOSE_BASE),
    "au12_lip_corner_puller": (LIP_CORNERS, UP, NOSE_BASE),
    "au15_lip_corner_depressor": (LIP_CORNERS, DOWN, (62, 66)),
    "au20_lip_stretcher": ((48,), LEFT, (54,)),
    "au24_lip_pressor": ((51, 66), DOWN, (62, 57)),
    "au25_lips_part": ((65, 66, 67), DOWN, (61, 62, 63)),
    "au26_jaw_drop": ((56, 57, 58), DOWN, NOSE_BASE),
    "au43_eyes_closed": (UPPER_LIDS, DOWN, LOWER_LIDS),
}

LAYOUT = Layout(
    columns=(
        *(
            f"{kind}_{axis}_{n}"
            for kind in ("offset", "velocity")
            for axis in "xy"
            for n in NUMBERS
        ),
        *(f"distance_{a}_{b}" for a, b in PAIRS),
        *(f"angle_{a}_{b}_{c}" for a, b, c in TRIPLES),
        *(f"radius_{n}" for n in NUMBERS),
        *("head_pitch", "head_yaw", "head_roll"),
        *(f"{name}_proxy" for name in PROXIES),
    )
)


def geometry(points: Points, earlier: Points, elapsed: Seconds) -> Floats:
    """(rows, columns), from (rows, 49) points and the same faces `elapsed` seconds earlier."""
    shapes = align(points)
    velocities = (shapes - align(earlier)) / elapsed[:, None]
    proxies = ((shapes - MEAN_SHAPE) @ _PROXY_WEIGHTS).real
    return np.hstack([_avec(shapes, velocities), _head_pose(points), proxies], dtype=np.float32)


_PAIRS, _TRIPLES = at(PAIRS.T), at(TRIPLES.T)


def _avec(shapes: Points, velocities: Points) -> Doubles:
    offsets = shapes - MEAN_SHAPE
    start, end = (shapes[:, points] for points in _PAIRS)
    before, vertex, after = (shapes[:, points] for points in _TRIPLES)
    stable = shapes[:, STABLE]
    x, y = np.median([stable.real, stable.imag], axis=2, keepdims=True)
    return np.hstack(
        [
            *(offsets.real, offsets.imag, velocities.real, velocities.imag),  # 196
            np.abs(end - start),  # 37
            np.abs(np.angle((after - vertex) * (before - vertex).conj())),  # 34
            np.abs(shapes - (x + 1j * y)),  # 49
        ]
    )


_RIGID = np.column_stack([MEAN_SHAPE.real, MEAN_SHAPE.imag, MEAN_DEPTH])[STABLE]
_UNPROJECT = np.linalg.pinv(_RIGID - _RIGID.mean(axis=0))


def _head_pose(points: Points) -> Doubles:
    """Radians by which a distant camera sees the mean shape turned: up, right and clockwise."""
    projection = points[:, STABLE] @ _UNPROJECT.T
    u, _, vt = np.linalg.svd(np.stack([projection.real, projection.imag], 1), full_matrices=False)
    x, y = (u @ vt).transpose(1, 0, 2)  # the top rows of Rz(roll) Ry(-yaw) Rx(-pitch)
    z = np.cross(x, y)
    pitch = np.arctan2(-z[:, 1], z[:, 2])
    yaw = np.arctan2(z[:, 0], np.hypot(z[:, 1], z[:, 2]))
    return np.column_stack([pitch, yaw, np.arctan2(y[:, 0], x[:, 0])])


def _mean_of(numbers: tuple[int, ...]) -> Doubles:
    return np.isin(NUMBERS, numbers) / len(numbers)


_PROXY_WEIGHTS = np.column_stack(
    [(_mean_of(moved) - _mean_of(fixed)) / way for moved, way, fixed in PROXIES.values()]
)
