"""The headline metric from sums per speaker, so that resampling them never revisits a row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mien.corpus.stream import Indices

Array = NDArray[np.float64]


def speaker_totals(
    metric: str, truth: NDArray[Any], predicted: NDArray[Any], speakers: Indices, count: int
) -> Array:
    """(speakers, terms): all that `metric` needs to know of each speaker's labelled rows."""
    terms: list[NDArray[Any]]
    match metric:
        case "mae":
            terms = [np.ones(len(truth)), np.abs(truth - predicted)]
        case "accuracy":
            terms = [np.ones(len(truth)), truth == predicted]
        case "wa":
            sides = [truth == 0, truth == 1]
            terms = [*sides, *(side & (truth == predicted) for side in sides)]
        case _:
            y, p = truth.astype(np.float64), predicted.astype(np.float64)
            terms = [np.ones(len(truth)), y, p, y * p, y * y + p * p]
    return np.stack([np.bincount(speakers, term, count) for term in terms], axis=-1, dtype=float)


@np.errstate(invalid="ignore", divide="ignore")
def score_totals(metric: str, totals: Array) -> Array:
    """`metric` of any sum of speakers' totals, (..., terms). It is NaN without rows."""
    if metric == "ccc":
        y, p, product, squares = np.moveaxis(totals[..., 1:] / totals[..., :1], -1, 0)
        return np.asarray(2 * (product - y * p) / (squares - 2 * y * p))
    # The others are a mean over rows, or for `wa` the mean of one for each class.
    counts, sums = np.split(totals, 2, axis=-1)
    return defined_mean(sums / counts, axis=-1)


@np.errstate(invalid="ignore")
def defined_mean(values: Array, axis: int) -> Array:
    """`nanmean`, without its warning where nothing is defined."""
    return np.asarray(np.nansum(values, axis) / (~np.isnan(values)).sum(axis))
