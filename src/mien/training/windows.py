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
        def cut(state: Any) -> Any:
            if isinstance(state, Tensor):
                return state[:, : len(batch.steps)].detach()
            return tuple(map(cut, state))

        if self.memory:
            batch = replace(batch, memory={name: cut(own) for name, own in self.memory.items()})
        output = self.forward(batch)
        self.memory = output.memory
        return output
