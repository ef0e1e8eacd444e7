"""Scores of predicted classes."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mien.metrics.pairs import paired, ratio


def accuracy(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The share of items that are right.

    >>> accuracy(["sad", "sad", "calm", "sad"], ["sad", "sad", "sad", "sad"])
    0.75
    """
    y, p = paired(truth, prediction)
    return ratio((y == p).sum(), len(y))


def balanced_accuracy(truth: ArrayLike, prediction: ArrayLike) -> float:
    """Mean recall over the classes in `truth`. On two classes it is MOSEI's WA.

    >>> balanced_accuracy([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """
    hits, true, _ = _class_counts(truth, prediction)
    return ratio((hits / true).sum(), len(true))


def weighted_f1(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The mean of each class's F1, weighted by its size in `truth`.

    >>> round(weighted_f1([0, 0, 0, 1], [0, 0, 0, 0]), 3)
    0.643
    """
    hits, true, predicted = _class_counts(truth, prediction)
    return ratio((true * 2 * hits / (true + predicted)).sum(), true.sum())


def positive_f1(truth: ArrayLike, prediction: ArrayLike) -> float:
    """F1 of the positive class alone, which never predicting a rare label cannot inflate.

    >>> positive_f1([0, 0, 0, 1], [0, 0, 0, 0])
    0.0
    """
    y, p = paired(truth, prediction, bool)
    return ratio(2 * (y & p).sum(), y.sum() + p.sum())


def _class_counts(truth: ArrayLike, prediction: ArrayLike) -> NDArray[np.int64]:
    """Hits, true items and predicted items, for each class in `truth`."""
    y, p = paired(truth, prediction)
    classes, codes = np.unique(np.concatenate([y, p]), return_inverse=True)
    y, p = np.split(codes, 2)
    counts = np.array([np.bincount(side, minlength=len(classes)) for side in (y[y == p], y, p)])
    return counts[:, counts[1] > 0]
