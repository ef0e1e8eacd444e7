"""A predictor with its preprocessing: from a corpus to values on the labels' own scale."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from mien.corpus import Corpus, Task
from mien.corpus.stream import Flags, Floats
from mien.models.network import Predictor
from mien.training.batching import Examples
from mien.training.losses import activate
from mien.training.preprocessing import Preprocessing


@dataclass(frozen=True)
class Estimates:
    """One row per clip, or per frame for frame targets."""

    values: Floats
    """(rows, task width): values or probabilities."""
    weights: Floats | None = None
    """(rows, modalities), or (rows, targets, modalities) where each target has its own gate."""


def without_signal(corpus: Corpus) -> Flags:
    """The clips in which every modality is absent."""
    return ~np.any([corpus.covers(modality) for modality in corpus.modalities.values()], axis=0)


@dataclass(frozen=True)
class Pipeline:
    preprocessing: Preprocessing
    predictor: Predictor[Any]
    device: str = "cpu"

    @property
    def task(self) -> Task:
        return self.predictor.problem.task

    def examples(self, corpus: Corpus, *, labelled: bool = False) -> Examples:
        examples = self.preprocessing.examples(corpus, labelled=labelled)
        return replace(examples, grouped=self.predictor.context == "group", device=self.device)

    def estimate(self, corpus: Corpus) -> Estimates:
        """A clip without any signal gets the training prior."""
        values, weights = self._run(self.examples(corpus))
        blank, timing = without_signal(corpus), self.preprocessing.timing
        even = 1 / len(corpus.modality_names)
        if self.task.resolution == "frame":
            values = timing.to_frames(values, corpus.lengths, self.preprocessing.prior)
            values = timing.smooth(values, corpus.lengths)
            weights = None if weights is None else timing.to_frames(weights, corpus.lengths, even)
            blank = np.repeat(blank, corpus.lengths)
        values[blank] = self.preprocessing.prior
        if weights is not None:
            weights[blank] = even
        return Estimates(self._on_label_scale(values), weights)

    def constant(self, corpus: Corpus) -> Estimates:
        """The training prior, for every row of `corpus`."""
        rows = corpus.lengths.sum() if self.task.resolution == "frame" else len(corpus)
        return Estimates(self._on_label_scale(self.preprocessing.prior[None]).repeat(rows, axis=0))

    @torch.inference_mode()
    def _run(self, examples: Examples) -> tuple[Floats, Floats | None]:
        batches = examples.in_order()
        outputs = [self.predictor(examples.batch(clips)) for clips in batches]
        order = np.argsort(np.concatenate(batches)) if examples.grouped else slice(None)
        values = torch.cat([output.values for output in outputs]).cpu().numpy()[order]
        if outputs[0].weights is None:
            return values, None
        return values, torch.cat([output.weights for output in outputs]).cpu().numpy()[order]

    def _on_label_scale(self, values: Floats) -> Floats:
        activated = activate(self.task, torch.from_numpy(values)).numpy()
        return activated * self.preprocessing.label_spread + self.preprocessing.label_centre
