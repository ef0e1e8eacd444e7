"""Scores of predicted values. All moments divide by n."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mien.metrics.pairs import paired, ratio
from mien.metrics.totals import defined_mean, group_totals, score_totals


def mae(truth: ArrayLike, prediction: ArrayLike) -> float:
    """Mean absolute error, mean(|y − p|).

    >>> mae([1, 2, 3], [1, 2, 6])
    1.0
    """
    y, p = paired(truth, prediction, np.float64)
    return ratio(np.abs(y - p).sum(), len(y))


def rmse(truth: ArrayLike, prediction: ArrayLike) -> float:
    """Root mean squared error, √mean((y − p)²).

    >>> rmse([0, 0], [2, -2])
    2.0
    """
    y, p = paired(truth, prediction, np.float64)
    return float(np.sqrt(ratio(np.square(y - p).sum(), len(y))))


def pearson(truth: ArrayLike, prediction: ArrayLike) -> float:
    """Pearson's r, cov(y, p) / (σ_y σ_p). It is undefined where either side is constant.

    >>> pearson([1, 2, 3], [30, 20, 10])
    -1.0
    """
    y, p = map(_deviations, paired(truth, prediction, np.float64))
    return ratio((y * p).sum(), np.sqrt(np.square(y).sum() * np.square(p).sum()))


def ccc(truth: ArrayLike, prediction: ArrayLike, *, recordings: ArrayLike | None = None) -> float:
    """Lin's concordance correlation coefficient, 2 cov(y, p) / (σ_y² + σ_p² + (μ_y − μ_p)²).

    Recordings are concatenated, as in AVEC 2015. Given each frame's recording, the score is the
    mean over the recordings where it is defined, as in AVEC 2018.

    >>> round(ccc([1, 2, 3], [2, 3, 4]), 3)
    0.571
    """
    y, p = paired(truth, prediction, np.float64)
    groups = np.zeros(len(y), int)
    if recordings is not None:
        names = paired(y, recordings)[1]
        _, firsts, groups = np.unique(names, return_index=True, return_inverse=True)
        # A shift of both changes no CCC, and leaves a flat recording's truth exactly zero.
        y, p = y - y[firsts][groups], p - y[firsts][groups]
    return float(defined_mean(score_totals("ccc", group_totals("ccc", y, p, groups, 1)), 0))


def _deviations(values: NDArray[np.float64]) -> NDArray[np.float64]:
    # Subtracting a member first leaves a constant exactly zero, which its rounded mean may not.
    shifted = values - values[:1]
    return shifted - ratio(shifted.sum(), len(shifted))
