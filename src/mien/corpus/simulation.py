"""Simulated corpora in which the modality to trust changes over time."""

import numpy as np
from numpy.typing import NDArray

from mien.corpus.corpus import Corpus

RATE = 10.0
"""Frames a second."""
DELAY = 5
"""Frames by which the simulated raters lag."""

_WIDTHS = {"voice": 8, "face": 12}
_SPEAKERS = 20

Array = NDArray[np.float64]


def simulate_recordings(count: int = 60, frames: int = 400, seed: int = 0) -> Corpus:
    """Recordings with curves of arousal and valence.

    In turn, someone else speaks, which the voice's low energy gives away; the face is lost; or
    both can be trusted.
    """
    random = np.random.default_rng(seed)
    scene = _Scene(random)
    feelings = [_drift(random, frames + DELAY) for _ in range(count)]
    labels = {
        name: [feeling[:-DELAY, column] for feeling in feelings]
        for column, name in enumerate(("arousal", "valence"))
    }
    return scene.corpus([feeling[DELAY:] for feeling in feelings], labels, stretch=40)


def simulate_clips(count: int = 1000, seed: int = 0) -> Corpus:
    """Clips of one to three seconds, each with one sentiment and the same troubles."""
    random = np.random.default_rng(seed)
    scene = _Scene(random)
    moods = random.normal(size=(count, 2))
    feelings = [np.tile(mood, (int(random.integers(10, 30)), 1)) for mood in moods]
    return scene.corpus(feelings, {"sentiment": list(moods[:, 1].clip(-3, 3))}, stretch=25)


def _drift(random: np.random.Generator, frames: int) -> Array:
    """Two curves of unit variance that turn about every second."""
    window = np.hanning(25) / np.linalg.norm(np.hanning(25))
    noise = random.normal(size=(2, frames + len(window) - 1))
    return np.column_stack([np.convolve(row, window, "valid") for row in noise])


class _Scene:
    """How feelings show in each modality, which is the same for all clips."""

    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        self.expression = {name: random.normal(size=(2, width)) for name, width in _WIDTHS.items()}

    def corpus(self, feelings: list[Array], labels: dict[str, list[Array]], stretch: int) -> Corpus:
        voices, faces, energies = zip(*(self._observe(f, stretch) for f in feelings), strict=True)
        return Corpus.from_arrays(
            {"voice": voices, "face": faces},
            labels,
            ids=[f"simulated-{clip}" for clip in range(len(feelings))],
            speaker=[f"speaker-{clip % _SPEAKERS}" for clip in range(len(feelings))],
            rate=RATE,
            reliability={"voice": energies},
        )

    def _observe(self, feeling: Array, stretch: int) -> tuple[Array, Array, Array]:
        random, frames = self.random, len(feeling)
        turn = (np.arange(frames) + random.integers(stretch)) // stretch
        trouble = random.choice(["crosstalk", "no face", "none"], turn[-1] + 1, p=[0.4, 0.4, 0.2])[
            turn
        ]
        crosstalk = trouble == "crosstalk"
        heard = np.where(crosstalk[:, None], _drift(random, frames), feeling)
        energy = (np.where(crosstalk, 0.2, 0.8) + random.normal(0, 0.1, frames)).clip(0, 1)
        voice, face = (
            shown @ self.expression[name] + random.normal(0, 1.0, (frames, width))
            for shown, (name, width) in zip((heard, feeling), _WIDTHS.items(), strict=True)
        )
        face[trouble == "no face"] = np.nan
        return np.column_stack([voice, energy]), face, energy
