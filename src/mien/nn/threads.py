"""Runs kernels on torch's own threads.

After each of its operators torch's workers spin for a while. A second pool would fight them for
the cores; borrowing them instead starts a task in microseconds, and obeys `set_num_threads`.
"""

import ctypes
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

Result = TypeVar("Result")

_GRAIN = 2_000_000  # multiply-adds that repay waking a thread

# From torch's stable C interface, in torch/csrc/stable/c/shim.h.
_Body = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
_torch = ctypes.CDLL("torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__)
_parallel_for = _torch.torch_parallel_for
_parallel_for.argtypes = [ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, _Body, ctypes.c_void_p]


def worthwhile(multiply_adds: int, workers: int) -> int:
    """How many of `workers` threads so much arithmetic can keep busy."""
    return max(1, min(workers, multiply_adds // _GRAIN))


def run(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    """Each task's result. A free thread takes the next task, so long ones should come first."""
    if len(tasks) == 1:
        return [tasks[0]()]
    queue = enumerate(tasks)
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def work(*_: object) -> None:
        try:
            for index, task in queue:
                results[index] = task()
        except BaseException as error:  # ctypes would swallow it, even a Ctrl-C
            errors.append(error)

    _parallel_for(0, len(tasks), 1, _Body(work), None)
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(tasks))]
