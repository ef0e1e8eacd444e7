"""The median rule, fixed before a round starts so that no trial depends on another's speed."""

import math
from collections.abc import Sequence

import numpy as np

from mien.training.history import Epoch

_FEWEST_TRIALS = 3
_WARM_UP = 4


def median_bars(histories: Sequence[Sequence[Epoch]]) -> dict[str, list[float]]:
    """By phase and epoch, the median of the best validation errors that these trainings had then.

    Only the first phase, where stopping saves most, and the last, which is the result, have bars.
    """
    if len(histories) < _FEWEST_TRIALS or not all(histories):
        return {}
    bars = {}
    for phase in (histories[0][0].phase, histories[0][-1].phase):
        curves = [[e.validation_error for e in run if e.phase == phase] for run in histories]
        length = max(_WARM_UP + 1, *map(len, curves))
        # A training that stopped early keeps its best.
        padded = [curve + [math.inf] * (length - len(curve)) for curve in curves]
        medians = np.median(np.minimum.accumulate(padded, axis=1), axis=0)
        bars[phase] = [math.inf] * _WARM_UP + medians[_WARM_UP:].tolist()
    return bars
