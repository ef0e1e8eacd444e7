"""A recurrence of one's own, over clips that differ in length."""

import torch
from torch import Tensor

from mien.nn.portable import Packing
from mien.nn.ragged import Ragged
from mien.nn.recorded import Recorded, Step


def fold(step: Step, rows: Tensor, sizes: list[int], ragged: Ragged) -> list[Tensor]:
    """Each clip's state after `state = step(row, state)` at each of its rows.

    The state starts as zeros, with a part (B, size) for each of `sizes`. A step is given only the
    clips that are still running.

    >>> fold(lambda x, state: [2 * state[0] + x], torch.ones(3, 1), [1], Ragged([1, 2]))[0].T
    tensor([[1., 3.]])
    """
    if isinstance(ragged, Recorded):
        return ragged.fold(step, rows, sizes)
    ragged.check(rows)
    packing = Packing(ragged, reverse=False)
    state, ended = [rows.new_zeros(len(ragged), size) for size in sizes], []
    for x in rows.index_select(0, packing.rows).split(packing.batch_sizes.tolist()):
        if len(x) < len(state[0]):
            ended.append([part[len(x) :] for part in state])
            state = [part[: len(x)] for part in state]
        state = step(x, state)
    return [torch.cat(parts)[packing.clips_back] for parts in zip(state, *ended[::-1], strict=True)]
