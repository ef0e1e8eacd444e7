"""From the network's latest steps to a frame's numbers: delayed, smoothed and on their scale."""

from functools import partial

import numpy as np

from mien.compiled import kernel
from mien.corpus.stream import Floats
from mien.inference.deployment import gains_of, margins_of, weight_names
from mien.models.batch import Output
from mien.training.pipeline import Pipeline
from mien.training.timing import binomial_filter


class Outlet:
    """`keep` each step of `output`. `fill(frame, last)` then puts a frame's `columns` in `row`."""

    def __init__(self, pipeline: Pipeline, output: Output) -> None:
        task, fitted, margins = pipeline.task, pipeline.preprocessing, margins_of(pipeline)
        timing, modalities = fitted.timing, list(fitted.widths)
        ends = ("low", "high") if len(margins) else ()
        self.columns = [*task.names, *(f"{name}:{end}" for name in task.names for end in ends)]
        self._values, self._weights = output.values.numpy()[0], np.zeros(0, np.float32)
        if output.weights is not None:
            self._weights = output.weights.numpy()[0]
            self.columns += weight_names(task, modalities, per_target=self._weights.ndim == 2)

        # Rings of the steps that a frame can reach back to, and at −1 what stands before the first.
        self._size = (timing.delay + 2 * timing.smoothing) // timing.pool + 2
        gains, spread = gains_of(pipeline), fitted.label_spread
        self._past_values = np.tile(fitted.prior / gains, (self._size + 1, 1))
        shape = (self._size + 1, *self._weights.shape)
        self._past_weights = np.full(shape, 1 / len(modalities), np.float32)
        self.row = np.empty(len(self.columns), np.float32)
        self.fill = partial(
            _fill,
            self._past_values,
            self._past_weights.reshape(self._size + 1, -1),
            binomial_filter(timing.smoothing),
            timing.delay,
            timing.pool,
            gains * spread,
            fitted.label_centre.copy(),
            margins,
            self.row,
        )

    def keep(self, step: int) -> None:
        self._past_values[step % self._size] = self._values
        self._past_weights[step % self._size] = self._weights


@kernel
def _fill(
    values: Floats,
    weights: Floats,
    taps: Floats,
    delay: int,
    pool: int,
    scale: Floats,
    centre: Floats,
    margins: Floats,
    row: Floats,
    frame: int,
    last: int,
) -> None:
    """The filter holds the values of the first frame and of the `last` beyond them."""

    def place(of: int) -> int:
        return -1 if of < delay else (of - delay) // pool % (len(values) - 1)

    targets, reach = len(scale), len(taps) // 2
    row[:targets] = 0
    for tap in range(len(taps)):
        step = place(min(max(frame - reach + tap, 0), last))
        for target in range(targets):
            row[target] += taps[tap] * values[step, target]
    for target in range(targets):
        row[target] = row[target] * scale[target] + centre[target]
    for target in range(len(margins)):
        row[targets + 2 * target] = row[target] - margins[target]
        row[targets + 2 * target + 1] = row[target] + margins[target]
    for column in range(weights.shape[1]):
        row[targets + 2 * len(margins) + column] = weights[place(frame), column]
