"""A trained stack on frames as they arrive, with nothing left to do per call but arithmetic."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from mien.errors import MienError
from mien.nn.kernels import loops
from mien.nn.kernels.compiler import Matrix, empty, repeated
from mien.nn.kernels.products import multiply_packed, packed
from mien.nn.kernels.sweep import Inputs


class Live:
    """One sequence, a chunk at a time. It keeps the state, and its own copy of the weights."""

    def __init__(self, layers: Sequence[Inputs]) -> None:
        for x in layers:
            x.check(len(x.rows), clips=1)
        self._layers = [Inputs(*(array.copy() for array in x)) for x in layers]
        self._panels = [(packed(x.input_weight.T), packed(x.hidden_weight.T)) for x in layers]
        self._plan(1)

    def __reduce__(self) -> tuple[type["Live"], tuple[list[Inputs]]]:
        """A copy plans afresh, as copying would change the layout of the views in a plan."""
        return Live, (self._layers,)

    def push(self, frames: ArrayLike) -> Matrix:
        """The outputs (T, H) for the next frames (T, D)."""
        frames = np.asarray(frames)
        if frames.shape != self._input.shape:
            if frames.shape[1:] != self._input.shape[1:]:
                width = self._input.shape[1]
                raise MienError(f"The frames must be (steps, {width}), not {frames.shape}.")
            self._plan(len(frames))
        self._input[:] = frames
        for call in self._calls:
            call()
        return self._output.copy()

    def _plan(self, steps: int) -> None:
        self._input = empty(steps, self._layers[0].input_weight.shape[1])
        self._calls, self._output, _ = self.bind(self._input)

    def bind(self, rows: Matrix) -> tuple[list[Callable[[], None]], Matrix, Matrix]:
        """The calls that advance by whatever `rows` then holds, and their output and cells."""
        steps, calls = len(rows), list[Callable[[], None]]()
        for x, (input_panels, hidden_panels) in zip(self._layers, self._panels, strict=True):
            width, size = x.hidden_weight.shape
            gates, output, cells = empty(steps, width), empty(steps, size), empty(steps, size)
            clip = np.zeros(1, np.int64), np.full(1, steps), x.h, x.c, 1
            weights = hidden_panels, x.hidden_bias[None], x.peephole.ravel()
            calls += [
                partial(multiply_packed, rows, input_panels, repeated(x.input_bias, steps), gates),
                partial(loops.forward, *clip, *weights, gates, output, cells, empty(1, width)),
            ]
            rows = output
        return calls, output, cells
