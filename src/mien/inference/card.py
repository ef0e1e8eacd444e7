"""What a model's folder says of it, beside the weights."""

from typing import ClassVar

from pydantic import JsonValue

from mien.corpus.alignment import Step
from mien.corpus.stream import Layout
from mien.manifests import Manifest
from mien.models.network import Problem
from mien.training.calibration import Calibration
from mien.training.loop import Epoch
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
    versions: dict[str, str]
    history: list[Epoch]
