"""From each run's predictions to each model's scores, interval and test."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from mien.corpus import Corpus, Task
from mien.corpus.stream import Indices
from mien.evaluation.protocols import speakers
from mien.evaluation.results import Difference, Score, Summary
from mien.evaluation.statistics import (
    Resampled,
    bundles,
    holm,
    paired_test,
    splits_test,
    spread,
)
from mien.inference.scoring import Scores, headline
from mien.inference.tables import label_table
from mien.metrics.totals import Array, defined_mean, group_totals

_RANGES = {"mae": (0, np.inf), "ccc": (-1, 1), "accuracy": (0, 1), "wa": (0, 1)}


@dataclass(frozen=True)
class Truth:
    """The scored rows of each fold."""

    task: Task
    labels: Sequence[pd.DataFrame]
    speakers: Sequence[Indices]
    """Each row's speaker, or bundle of speakers, as a number that is the same in every fold."""
    speaker_count: int
    pooled: bool
    """Whether a seed's score is over all folds' rows at once, or the mean of each fold's."""

    @classmethod
    def of(cls, folds: Sequence[Corpus], *, pooled: bool) -> Self:
        task, names = folds[0].task, [speakers(fold) for fold in folds]
        everyone = pd.Index(sorted(set().union(*names)))
        numbers = bundles(len(everyone))
        rows = [
            numbers[everyone.get_indexer(pd.Index(own))].repeat(
                fold.lengths if task.resolution == "frame" else 1
            )
            for fold, own in zip(folds, names, strict=True)
        ]
        return cls(task, [label_table(fold) for fold in folds], rows, numbers.max() + 1, pooled)

    def totals(self, labels: pd.DataFrame, predictions: pd.DataFrame, who: Indices) -> Array:
        """(targets, speakers, terms) of the headline metric."""
        metric, by_target = headline(self.task), []
        for name in self.task.names:
            known = labels[name].notna().to_numpy()
            y, p = (table[name].to_numpy()[known] for table in (labels, predictions))
            by_target.append(group_totals(metric, y, p, who[known], self.speaker_count))
        return np.stack(by_target)


@dataclass(frozen=True)
class Scored:
    """One seed of one model."""

    folds: Sequence[Scores]
    parts: Sequence[Scores]
    """The seed's score is their mean."""
    totals: Array
    """(parts, targets, speakers, terms)."""

    @classmethod
    def of(cls, truth: Truth, predictions: Sequence[pd.DataFrame]) -> Self:
        """From its predictions in each fold."""
        predictions = [table[truth.task.names] for table in predictions]
        parts = list(zip(truth.labels, predictions, truth.speakers, strict=True))
        scores = folds = [Scores.of(truth.task, labels, table) for labels, table, _ in parts]
        if truth.pooled:
            labels, table = pd.concat(truth.labels), pd.concat(predictions)
            parts = [(labels, table, np.concatenate(truth.speakers))]
            scores = [Scores.of(truth.task, labels, table)]
        return cls(folds, scores, np.stack([truth.totals(*part) for part in parts]))


def merit(metric: str, score: float) -> float:
    """A headline score as a number that is higher for a better model."""
    return -np.inf if np.isnan(score) else -score if metric == "mae" else score


def summarise(
    task: Task, models: Mapping[str, Mapping[int, Scored]], target: str | None
) -> dict[str, Summary]:
    """Each model on `target`, or on the mean over targets, best first."""
    metric, columns = headline(task), task.index([target] if target else task.names)
    scores = {name: _scores(list(seeds.values()), target) for name, seeds in models.items()}
    ranked = sorted(models, key=lambda name: -merit(metric, scores[name][metric].mean))
    resampled = {
        name: Resampled.of(metric, {seed: s.totals[:, columns] for seed, s in models[name].items()})
        for name in ranked
    }
    pairs = list(itertools.combinations(ranked, 2))
    gaps = [resampled[worse].minus(resampled[better]) for better, worse in pairs]
    p_values = [paired_test(gap) for gap in gaps]
    differences = {
        worse: Difference(
            best=better,
            mean=scores[worse][metric].mean - scores[better][metric].mean,
            p=p,
            p_holm=corrected,
            p_splits=splits_test(gap),
        )
        for (better, worse), gap, p, corrected in zip(
            pairs, gaps, p_values, holm(p_values), strict=True
        )
        if better == ranked[0]
    }
    return {
        name: Summary(
            scores=scores[name],
            interval=resampled[name].interval(*_RANGES[metric]),
            difference=differences.get(name),
        )
        for name in ranked
    }


def _scores(seeds: Sequence[Scored], target: str | None) -> dict[str, Score]:
    def pick(scores: Scores) -> dict[str, float]:
        return scores.targets[target] if target else scores.mean

    parts = [[pick(part) for part in seed.parts] for seed in seeds]
    folds = [[pick(fold) for fold in seed.folds] for seed in seeds]
    scores = {}
    for metric in parts[0][0]:
        by_part, by_fold = (
            np.array([[cell[metric] for cell in row] for row in grid]) for grid in (parts, folds)
        )
        by_seed = defined_mean(by_part, axis=1)
        scores[metric] = Score(
            mean=by_seed.mean(),
            std=spread(by_seed),
            std_folds=spread(by_fold.mean(axis=0)),
            by_seed=by_seed.tolist(),
        )
    return scores
