"""Metrics from sums over groups of rows, so that any mix of groups is scored without its rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def group_totals(
    metric: str, truth: NDArray[Any], predicted: NDArray[Any], groups: NDArray[Any], count: int
) -> Array:
    """(groups, terms): all that `mae`, `accuracy`, `wa` or `ccc` needs to know of each group."""
    terms: list[NDArray[Any] | None]  # None counts the rows.
    match metric:
        case "mae":
            terms = [None, np.abs(truth - predicted)]
        case "accuracy":
            terms = [None, truth == predicted]
        case "wa":
            sides = [truth == 0, truth == 1]
            terms = [*sides, *(side & (truth == predicted) for side in sides)]
        case _:
            y, p = np.asarray(truth, np.float64), np.asarray(predicted, np.float64)
            # No shift changes a covariance, and this one leaves a constant's exactly zero.
            dy, dp = y - y[:1], p - p[:1]
            terms = [None, dy, dp, dy * dp, np.square(y - p)]
    return np.stack([np.bincount(groups, term, count) for term in terms], axis=-1, dtype=float)


@np.errstate(invalid="ignore", divide="ignore")
def score_totals(metric: str, totals: Array) -> Array:
    """`metric` of any sum of one `group_totals`' rows, (..., terms). It is NaN where undefined."""
    if metric == "ccc":
        rows = np.where(totals[..., :1] > 1, totals[..., :1], np.nan)
        y, p, product, squared_error = np.moveaxis(totals[..., 1:] / rows, -1, 0)
        # σ_y² + σ_p² + (μ_y − μ_p)² is the mean squared error plus twice the covariance.
        covariance = product - y * p
        return np.asarray(2 * covariance / (squared_error + 2 * covariance))
    # The others are a mean over rows, or for `wa` the mean of one for each class.
    counts, sums = np.split(totals, 2, axis=-1)
    return defined_mean(sums / counts, axis=-1)


@np.errstate(invalid="ignore")
def defined_mean(values: Array, axis: int) -> Array:
    """`nanmean`, without its warning where nothing is defined."""
    return np.asarray(np.nansum(values, axis) / (~np.isnan(values)).sum(axis))
