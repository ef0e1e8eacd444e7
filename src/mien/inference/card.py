"""What a model's folder says of it, beside the weights."""

import hashlib
from typing import ClassVar

import numpy as np
from pydantic import JsonValue

from mien.corpus import Corpus
from mien.corpus.alignment import Step
from mien.corpus.stream import Layout
from mien.manifests import Manifest
from mien.models.network import Problem
from mien.training.calibration import Calibration
from mien.training.history import Epoch
from mien.training.timing import Timing


class Card(Manifest):
    noun: ClassVar[str] = "model"
    command: ClassVar[str] = "mien train"

    model: str
    settings: dict[str, JsonValue]
    seed: int
    problem: Problem
    timing: Timing
    calibration: Calibration
    layouts: dict[str, Layout]
    step: Step
    recipe: dict[str, JsonValue] | None
    fingerprint: str
    """Of the corpus that it was trained on."""
    validation_ids: list[str]
    """That corpus's validation clips, if some members of an ensemble learnt from them."""
    seen: list[str] = []
    """The `clip_digests` of its training and validation clips."""
    versions: dict[str, str]
    history: list[Epoch]


def clip_digests(corpus: Corpus) -> list[str]:
    """Of each clip's id and first few values, which know it again in a corpus prepared anew."""
    firsts = np.hstack([own.values[corpus.starts, :8] for own in corpus.modalities.values()])
    return [
        hashlib.blake2b(ascii(id_).encode() + row.tobytes(), digest_size=6).hexdigest()
        for id_, row in zip(corpus.clips["id"], firsts, strict=True)
    ]
