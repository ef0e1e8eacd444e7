"""One training, with everything that decides its outcome."""

import hashlib
import json
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import BeforeValidator

from mien.corpus import Corpus
from mien.corpus.clip import Split
from mien.evaluation.entries import Entry
from mien.inference.training import train
from mien.manifests import Frozen
from mien.training.loop import Epoch

Number = Annotated[float, BeforeValidator(lambda value: math.nan if value is None else value)]
"""NaN where it is undefined, which JSON holds as null."""


class Record(Frozen):
    """How a training went."""

    seconds: float
    validation: dict[str, Number]
    """Each metric's mean over the targets. A pruned training has none."""
    history: list[Epoch]


@dataclass(frozen=True)
class Outcome:
    record: Record
    predictions: pd.DataFrame
    """The columns of `predict` that follow `id` and `time`."""


@dataclass(frozen=True)
class Run:
    label: str
    corpus: Corpus
    entry: Entry
    seed: int
    device: str
    scored: Split | None = None
    """The split to predict."""
    bars: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """By phase and epoch, the validation error that it must have reached or else be pruned."""

    def key(self, threads: int) -> str:
        """A digest that changes with anything that could change the outcome."""
        corpus = self.corpus
        layouts = [repr(corpus.layouts[name]) for name in self.entry.modalities]
        causes = [
            *(corpus.fingerprint, layouts, corpus.step, corpus.target_names),
            *(corpus.rows.tolist(), corpus.sides, self.scored),
            *(self.entry.model_dump(), self.seed, self.bars, self.device, threads, versions()),
        ]
        return hashlib.sha256(json.dumps(causes, sort_keys=True).encode()).hexdigest()[:24]


class _PrunedError(Exception):
    pass


def execute(run: Run) -> Outcome:
    history: list[Epoch] = []

    def watch(epoch: Epoch) -> None:
        history.append(epoch)
        best = min(past.validation_error for past in history if past.phase == epoch.phase)
        if (bars := run.bars.get(epoch.phase)) and best > bars[min(epoch.number, len(bars)) - 1]:
            raise _PrunedError

    entry, started = run.entry, time.perf_counter()
    settings = dict(entry.settings)
    if run.scored != "test" and "rotation" in settings:
        settings["rotation"] = False  # No member may learn from the clips that are scored.
    validation, predictions = {}, pd.DataFrame()
    with suppress(_PrunedError):
        model = train(
            run.corpus,
            entry.model,
            settings=settings,
            modalities=entry.modalities,
            seed=run.seed,
            device=run.device,
            on_epoch=watch,
        )
        validation = model.evaluate(run.corpus.split("valid")).scores.mean
        if run.scored is not None:
            keys = 2 if run.corpus.task.resolution == "frame" else 1
            predictions = model.predict(run.corpus.split(run.scored)).iloc[:, keys:]
    seconds = round(time.perf_counter() - started, 3)
    return Outcome(Record(seconds=seconds, validation=validation, history=history), predictions)


@cache
def versions() -> dict[str, str]:
    """Of the libraries that train, and a digest of the code, which changes between releases too."""
    code, root = hashlib.sha256(), Path(str(files("mien")))
    for package in ("nn", "models", "training"):
        for path in sorted((root / package).rglob("*.py")):
            code.update(path.read_bytes())
    packages = ("mien", "torch", "numpy", "numba", "scikit-learn")
    return {name: version(name) for name in packages} | {"code": code.hexdigest()[:12]}
