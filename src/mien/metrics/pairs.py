"""The input check that every metric shares."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


def paired(
    truth: ArrayLike, prediction: ArrayLike, dtype: DTypeLike | None = None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Both as vectors of one length; broadcasting a column against a row would score n² pairs."""
    truth, prediction = np.asarray(truth, dtype), np.asarray(prediction, dtype)
    if truth.ndim != 1 or truth.shape != prediction.shape:
        raise ValueError(
            f"expected two vectors of one length, not shapes {truth.shape} and {prediction.shape}"
        )
    return truth, prediction


def ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else float("nan")
