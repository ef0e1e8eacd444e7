"""The choices of `--face`."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mien.corpus.stream import Floats
from mien.features.extractor import FaceExtractor
from mien.features.face.geometry import LAYOUT, geometry
from mien.features.face.networks import load_networks
from mien.features.face.pacing import GEOMETRY_GAP
from mien.features.face.tracking import Face, Tracker
from mien.features.face.video import Descriptor, VideoExtractor


class Geometry:
    layout = LAYOUT
    gap = GEOMETRY_GAP

    def describe(self, face: Face, earlier: Face | None) -> Floats:
        elapsed = face.time - earlier.time if earlier else math.inf
        rows = geometry(face.points[None], (earlier or face).points[None], np.array([elapsed]))
        return rows.ravel()


DEFAULT_FACE = "geometry"
FACE_SETS: dict[str, Callable[[], Descriptor]] = {"geometry": Geometry}


def face_extractor(name: str = DEFAULT_FACE, models: Path | None = None) -> FaceExtractor:
    """A fresh extractor for one recording."""
    return VideoExtractor(Tracker(load_networks(models)), FACE_SETS[name]())
