"""BlazeFace, which finds faces, and Face Mesh, which places 468 vertices on one."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mien.corpus.stream import Floats
from mien.errors import needs_extra
from mien.features.face.regions import Pixels, Points, Region
from mien.features.face.weights import DETECTOR, MESH, read_model

SIZE = 192  # of both networks' input
MARGIN = 1.5  # the mesh expects a crop this many times the face's size
EYE_CORNERS = (33, 263)  # the outer ones, among the vertices

_CELLS = (np.arange(48) + 0.5) / 48
ANCHORS = (_CELLS + 1j * _CELLS[:, None]).ravel()


@dataclass(frozen=True)
class Mesh:
    """One face in one picture."""

    vertices: Points

    @functools.cached_property
    def region(self) -> Region:
        """The crop in which this face is upright, central and of the expected size."""
        left, right = self.vertices[list(EYE_CORNERS)]
        tilt = np.exp(1j * np.angle(right - left))
        upright = self.vertices / tilt
        low = complex(upright.real.min(), upright.imag.min())
        extent = complex(upright.real.max(), upright.imag.max()) - low
        return Region((low + extent / 2) * tilt, MARGIN * max(extent.real, extent.imag) * tilt)


class Networks:
    """Both models. They keep nothing between calls, so recordings and threads share them."""

    def __init__(self, folder: Path | None) -> None:
        self._detector = _Network(DETECTOR, folder)
        self._mesh = _Network(MESH, folder)

    def detect(self, pixels: Pixels) -> list[Region]:
        """A crop for each face in the picture."""
        height, width, _ = pixels.shape
        view = Region(complex(width, height) / 2, max(width, height))
        boxes, logits = self._detector(2 * view.crop(pixels, SIZE) - 1)
        # Per anchor: the centre, the extent, and six key points of which the eyes come first.
        pairs = boxes.reshape(-1, 8, 2).view(np.complex64)[..., 0] / SIZE
        likely = np.flatnonzero(logits > 0)
        faces: list[Region] = []
        for anchor in likely[np.argsort(-logits[likely])]:
            offset, extent, left_eye, right_eye = pairs[anchor, :4].astype(complex)
            side = MARGIN * max(extent.real, extent.imag) * view.side
            centre = complex(view.locate(ANCHORS[anchor] + offset))
            found = Region(centre, side * np.exp(1j * np.angle(right_eye - left_eye)))
            if not any(face.holds(found) for face in faces):
                faces.append(found)
        return faces

    def fit(self, pixels: Pixels, region: Region) -> Mesh | None:
        """The face in `region`, if there is one."""
        vertices, logit = self._mesh(region.crop(pixels, SIZE))
        if logit[0] < 0:
            return None
        x, y, _ = vertices.astype(np.float64).reshape(-1, 3).T / SIZE
        return Mesh(region.locate(x + 1j * y))


load_networks = functools.cache(Networks)


class _Network:
    def __init__(self, name: str, folder: Path | None) -> None:
        with needs_extra("media", "Finding faces"):
            from ai_edge_litert.interpreter import Interpreter

        content = read_model(name, folder)
        with _stderr_muted():
            self._interpreter = Interpreter(model_content=content, num_threads=1)
            self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]
        self._lock = threading.Lock()

    def __call__(self, image: Floats) -> list[Floats]:
        with self._lock:
            self._interpreter.set_tensor(self._input, image[None])
            self._interpreter.invoke()
            return [self._interpreter.get_tensor(output).ravel() for output in self._outputs]


_muting = threading.Lock()


@contextmanager
def _stderr_muted() -> Iterator[None]:
    """LiteRT announces its CPU delegate from C++, and has no setting to stop that."""
    with _muting, Path(os.devnull).open("wb") as nowhere:
        stderr = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
