"""What each modality and each step did for a prediction, found by marking them absent."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch

from mien.corpus import Corpus
from mien.corpus.stream import Flags, Floats, Indices, Seconds, Word
from mien.errors import MienError
from mien.inference.tables import output_names
from mien.models.batch import Batch
from mien.training.pipeline import Pipeline

MAX_MODALITIES = 12
"""Exact Shapley values take a prediction for every subset of the modalities."""

_MOST_PASSES = 64
"""For each modality. A longer clip has several steps hidden in one pass."""


@dataclass(frozen=True)
class Explanation:
    """One clip, with R rows (one, or its frames), S steps, W outputs and M modalities.

    The outputs are the targets' values, or the classes' probabilities.
    """

    id: str
    outputs: list[str]
    modalities: list[str]
    prediction: Floats
    """(R, W)"""
    base: Floats
    """(W,): the prediction without any modality, which is the training prior."""
    contributions: Floats
    """(R, W, M): Shapley values. Summed over M and added to `base`, they give `prediction`."""
    times: Seconds
    """(S, 2): the start and end of each step."""
    present: Flags
    """(S, M)"""
    importance: Floats
    """(S, W): by how much each output falls when the step is absent in every modality."""
    words: list[Word]
    _importance_of: Callable[[Flags], Floats] = field(repr=False)

    @cached_property
    def importance_by_modality(self) -> Floats:
        """(S, W, M): `importance`, with the step absent in one. It is computed when first read."""
        if len(self.modalities) == 1:
            return self.importance[..., None]
        alone = np.eye(len(self.modalities), dtype=bool)
        return np.stack([self._importance_of(own) for own in alone], axis=-1)

    @property
    def word_importance(self) -> Floats:
        """(words, W): the mean importance of the steps in which each word is spoken."""
        rows = np.zeros((len(self.words), len(self.outputs)), np.float32)
        for row, word in enumerate(self.words):
            first = min(
                int(np.searchsorted(self.times[:, 1], word.start + 1e-4)), len(self.times) - 1
            )
            last = int(np.searchsorted(self.times[:, 0], word.end - 1e-4))
            rows[row] = self.importance[first : max(last, first + 1)].mean(axis=0)
        return rows


def shapley_values(predict: Callable[[Flags], Floats], players: int) -> Floats:
    """(..., players), from a function of which players take part that returns (...)."""
    if players > MAX_MODALITIES:
        raise MienError(f"Exact explanations take at most {MAX_MODALITIES} modalities; merge some.")
    total: Floats | float = 0.0
    for subset in range(2**players):
        inside = (subset >> np.arange(players)) & 1 == 1
        # A subset is what each member's joining leads to, and what each outsider's starts from.
        others = inside.sum() - inside
        shares = [
            (1 if own else -1) / (players * math.comb(players - 1, n))
            for own, n in zip(inside, others, strict=True)
        ]
        total = total + predict(inside)[..., None] * np.array(shares)
    return np.asarray(total, np.float32)


def contributions(pipeline: Pipeline, corpus: Corpus) -> Floats:
    """(rows, W, M): each modality's Shapley value for each row of the corpus's predictions."""

    def predict(kept: Flags) -> Floats:
        return pipeline.estimate(corpus, partial(Batch.hiding, hidden=torch.tensor(~kept))).values

    return shapley_values(predict, len(corpus.modality_names))


def explain(pipeline: Pipeline, corpus: Corpus, position: int) -> Explanation:
    """The rest of `corpus` gives the clip its speaker's scaling and its group."""
    clip, modalities = corpus.subset([position]), len(corpus.modality_names)
    probe = _Probe.of(pipeline, corpus, position)
    prediction, words = probe.predict(np.False_), clip.words(0)
    pool, on_frames = pipeline.preprocessing.timing.pool, pipeline.task.resolution == "frame"
    spans = _spans(clip.times[::pool], [] if on_frames else words)
    measure = probe.frame_importance if on_frames else partial(probe.span_importance, spans)
    step_of_frame = np.arange(clip.lengths[0]) // pool

    def importance_of(hidden: Flags) -> Floats:
        return np.take(measure(prediction, hidden), step_of_frame, axis=0)

    return Explanation(
        id=clip.clips["id"][0],
        outputs=output_names(pipeline.task),
        modalities=list(corpus.modality_names),
        prediction=prediction,
        base=pipeline.constant(clip).values[0],
        contributions=shapley_values(probe.predict_from, modalities),
        times=clip.times,
        present=np.column_stack([m.present[clip.steps] for m in clip.modalities.values()]),
        importance=importance_of(np.ones(modalities, bool)),
        words=words,
        _importance_of=importance_of,
    )


@dataclass(frozen=True)
class _Probe:
    """Predicts one clip again and again, in the smallest batch that holds its context."""

    pipeline: Pipeline
    batch: Batch
    lengths: Indices
    place: int

    @classmethod
    def of(cls, pipeline: Pipeline, corpus: Corpus, position: int) -> "_Probe":
        examples = pipeline.examples(corpus)
        clips = examples.context_of(position)
        return cls(
            pipeline, examples.batch(clips), corpus.lengths[clips], list(clips).index(position)
        )

    def predict_from(self, kept: Flags) -> Floats:
        """From these modalities alone, in the clip and in its context."""
        return self._run(~kept)

    def predict(self, hidden: Flags | np.bool_) -> Floats:
        """With `hidden` (steps, M) of the clip's own absent."""
        everywhere = np.zeros(self.batch.present.shape, bool)
        everywhere[slice(*self.batch.steps.offsets[self.place : self.place + 2])] = hidden
        return self._run(everywhere)

    def span_importance(self, spans: Indices, prediction: Floats, modalities: Flags) -> Floats:
        """Each step's is that of its span."""
        hidden = (np.outer(spans == span, modalities) for span in range(spans[-1] + 1))
        return np.concatenate([prediction - self.predict(steps) for steps in hidden])[spans]

    def frame_importance(self, prediction: Floats, modalities: Flags) -> Floats:
        """The fall in the curve, summed over the steps from this one to the next that is hidden."""
        timing, steps = self.pipeline.preprocessing.timing, len(self.batch.present)
        importance = np.zeros((steps, prediction.shape[1]), np.float32)
        early = -(-timing.smoothing // timing.pool)  # Smoothing carries an effect backwards too.
        for first in range(min(steps, _MOST_PASSES)):
            hidden = np.arange(first, steps, _MOST_PASSES)
            fall = prediction - self.predict(
                np.outer(np.isin(np.arange(steps), hidden), modalities)
            )
            by_step = np.nan_to_num(timing.to_steps(fall, self.lengths))
            importance[hidden] = np.add.reduceat(by_step, (hidden - early).clip(0))
        return importance

    def _run(self, hidden: Flags) -> Floats:
        values = self.pipeline.run(self.batch.hiding(torch.tensor(hidden)), self.lengths).values
        own = values if self.pipeline.task.resolution == "frame" else values[[self.place]]
        return self.pipeline.on_label_scale(own)


def _spans(times: Seconds, words: Sequence[Word]) -> Indices:
    """Which steps are hidden together: a word's or a pause's, and neighbours in a long clip."""
    spans = np.arange(len(times))
    if words:
        edges = np.sort([edge for word in words for edge in (word.start, word.end)])
        spans = np.unique(np.searchsorted(edges, times.mean(axis=1)), return_inverse=True)[1]
    most = _MOST_PASSES * (4 if words else 1)
    count = int(spans[-1]) + 1
    return spans * min(most, count) // count
