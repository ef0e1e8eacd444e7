"""One step of any network, recorded once from its own `forward` and then replayed in place.

Every step has the same shapes, so each tensor keeps its memory. Views then cost nothing, what no
output needs is dropped, and what remains is a flat list of calls.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from mien.inference.streaming.fusion import Call
from mien.inference.streaming.shortcuts import shortcut
from mien.models.batch import Batch, Memory
from mien.models.network import Predictor
from mien.nn import Ragged, operators
from mien.nn.arrays import without_kernels
from mien.nn.recorded import Recorded
from mien.nn.sweep import Sweep, Trace


class Replay:
    """Fill the arrays of `batch` with a step and make the `calls`; `output` then holds its result.

    The network's memory is carried from step to step, and starts as zeros.
    """

    @torch.inference_mode(False)
    @torch.no_grad()
    def __init__(self, network: Predictor[Any]) -> None:
        widths = network.problem.widths
        self.batch = Batch(
            Ragged([1]),
            {name: torch.zeros(1, width) for name, width in widths.items()},
            torch.zeros(1, len(widths), dtype=torch.bool),
            torch.zeros(1, len(widths)),
        )
        memory, tape = network(self.batch).memory, _Tape()
        _clear(memory)
        with without_kernels(), tape:
            self.output = network(replace(self.batch, steps=_OneStep(tape), memory=memory))
            for old, new in zip(_tensors(memory), _tensors(self.output.memory), strict=True):
                old.copy_(new)
        _clear(memory)
        self.calls = tape.calls_for(_memories([self.output.values, self.output.weights]))


class _Operation(NamedTuple):
    reads: set[int]
    writes: set[int]
    bind: Callable[[], Sequence[Call]]


class _Tape(TorchFunctionMode):
    """Notes each torch function that writes to memory, and keeps its tensors alive."""

    def __init__(self) -> None:
        super().__init__()
        self.operations: list[_Operation] = []
        self._written: set[int] = set()

    def __torch_function__(
        self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        given = [(tensor, tensor._version) for tensor in _tensors([args, kwargs])]
        result = function(*args, **kwargs)
        reads = _memories([args, kwargs])
        changed = _memories([tensor for tensor, version in given if tensor._version != version])

        def again() -> None:
            fresh = function(*args, **kwargs)
            if isinstance(fresh, Tensor):  # The usual case, without the cost of a walk.
                result.copy_(fresh)
                return
            for kept, new in zip(_tensors(result), _tensors(fresh), strict=True):
                kept.copy_(new)

        def bind() -> Sequence[Call]:
            return shortcut(function.__name__, args, kwargs, result, self._written) or [again]

        if writes := changed or _memories(result) - reads:
            self.operations.append(_Operation(reads, writes, bind))
            self._written |= writes
        return result

    def calls_for(self, needed: set[int]) -> list[Call]:
        """The calls that these memories depend on, in this step or by way of an earlier one."""
        while True:
            kept = [operation for operation in self.operations if operation.writes & needed]
            if not (more := set().union(*(operation.reads for operation in kept)) - needed):
                return [call for operation in kept for call in operation.bind()]
            needed = needed | more


class _OneStep(Recorded):
    """Recurrent layers run outside torch, on packed weights, and keep their own state."""

    def __init__(self, tape: _Tape) -> None:
        super().__init__([1])
        self._tape = tape

    def scan(self, sweep: Sweep) -> Trace:
        rows = sweep.rows.contiguous()
        calls, *arrays = operators.live([sweep]).bind(rows.numpy())
        state = [torch.from_numpy(array) for array in arrays[: len(sweep.state)]]
        self._tape.operations.append(_Operation(_memories(rows), _memories(state), lambda: calls))
        return Trace(state[0], state[1] if len(state) == 2 else None, state)


def _clear(memory: Memory) -> None:
    for tensor in _tensors(memory):
        tensor.zero_()


def _tensors(tree: Any) -> Iterator[Tensor]:
    if isinstance(tree, Tensor):
        yield tree
    elif isinstance(tree, list | tuple | Mapping):
        for branch in tree.values() if isinstance(tree, Mapping) else tree:
            yield from _tensors(branch)


def _memories(tree: Any) -> set[int]:
    """The addresses of the tensors' storages, which their views share."""
    return {tensor.untyped_storage().data_ptr() for tensor in _tensors(tree)}
