"""Running a network over recordings a window at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from mien.models.batch import Batch, Memory, Output


@dataclass
class Remembering:
    """Calls `forward` on successive windows, and carries the state on without its gradient.

    Recordings that have ended must drop off the end of the batch.
    """

    forward: Callable[[Batch], Output]
    memory: Memory = field(default_factory=dict)

    def __call__(self, batch: Batch) -> Output:
        if self.memory:
            memory = {name: _cut(state, len(batch.steps)) for name, state in self.memory.items()}
            batch = replace(batch, memory=memory)
        output = self.forward(batch)
        self.memory = output.memory
        return output


def _cut(state: Any, clips: int) -> Any:
    if isinstance(state, Tensor):
        return state[:, :clips].detach()
    return tuple(_cut(part, clips) for part in state)
