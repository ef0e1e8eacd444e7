"""Where in a recording someone speaks, by Silero's voice activity detector."""

import os
from collections.abc import Iterator
from functools import cache
from importlib.metadata import distribution
from typing import Any, NamedTuple, Protocol

import numpy as np

from mien.corpus.stream import Floats
from mien.errors import needs_extra
from mien.features.extractor import SAMPLE_RATE

_FRAME, _CONTEXT = 512, 64  # the samples that the detector judges, and those it sees before them
_FRAME_SECONDS = _FRAME / SAMPLE_RATE
_BLOCK = 256 * _FRAME
_ONSET, _OFFSET = 0.5, 0.35  # Silero's own thresholds
_SHORTEST = 0.15
_MARGIN = 0.2  # the detector misses soft first and last sounds


class Samples(Protocol):
    """Mono samples at `SAMPLE_RATE`: an array, or anything that reads slices from a file."""

    def __len__(self) -> int: ...

    def __getitem__(self, stretch: slice, /) -> Floats: ...


class Utterance(NamedTuple):
    """A stretch of speech, in seconds from the first sample."""

    start: float
    end: float


def read_stretch(audio: Samples, start: float, end: float) -> Floats:
    """The samples between two times."""
    return np.asarray(audio[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)])


def find_utterances(
    audio: Samples, *, pause: float = 0.6, longest: float = 15.0
) -> list[Utterance]:
    """The stretches of speech, in order and without overlap.

    An utterance ends at a pause of `pause` seconds. One that would last over `longest` seconds is
    cut where it sounds least like speech.
    """
    chances = _speech_chances(audio)
    duration = len(audio) / SAMPLE_RATE
    margin = int(min(_MARGIN, pause / 2) / _FRAME_SECONDS)
    return [
        Utterance(start * _FRAME_SECONDS, min(end * _FRAME_SECONDS, duration))
        for first, last in _spoken_runs(chances, pause / _FRAME_SECONDS)
        for start, end in _cut(
            chances,
            max(first - margin, 0),
            min(last + margin, len(chances)),
            int(longest / _FRAME_SECONDS),
        )
    ]


def _spoken_runs(chances: Floats, pause: float) -> list[tuple[int, int]]:
    """Runs of frames that sound like speech, joined over gaps of less than `pause` frames."""
    edges = np.flatnonzero(np.diff(chances >= _OFFSET, prepend=False, append=False))
    runs: list[tuple[int, int]] = []
    for start, end in edges.reshape(-1, 2).tolist():
        if chances[start:end].max() < _ONSET:
            continue
        if runs and start - runs[-1][1] < pause:
            start = runs.pop()[0]
        runs.append((start, end))
    return [(start, end) for start, end in runs if (end - start) * _FRAME_SECONDS >= _SHORTEST]


def _cut(chances: Floats, start: int, end: int, longest: int) -> Iterator[tuple[int, int]]:
    shortest = max(longest // 4, 1)
    while end - start > longest:
        candidates = chances[start + shortest : min(start + longest, end - shortest) + 1]
        cut = start + shortest + int(candidates.argmin())
        yield start, cut
        start = cut
    yield start, end


def _speech_chances(audio: Samples) -> Floats:
    """For each frame, the probability that it is speech."""
    state = np.zeros((1, 1, 128), np.float32)
    inputs = {"h": state, "c": state}
    context = np.zeros(_CONTEXT, np.float32)
    chances = [np.zeros(0, np.float32)]
    for start in range(0, len(audio), _BLOCK):
        block = audio[start : start + _BLOCK]
        samples = np.concatenate([context, block, np.zeros(-len(block) % _FRAME)], dtype=np.float32)
        frames = np.lib.stride_tricks.sliding_window_view(samples, _CONTEXT + _FRAME)[::_FRAME]
        inputs["input"] = frames.copy()
        found, inputs["h"], inputs["c"] = _detector().run(["speech_probs", "hn", "cn"], inputs)
        chances.append(found.ravel())
        context = samples[-_CONTEXT:]
    return np.concatenate(chances)


@cache
def _detector() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with needs_extra("media", "Finding speech"):
        import onnxruntime

        # Importing silero_vad would import torch and set it to one thread; only its file is used.
        package = distribution("silero-vad")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    path = package.locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
