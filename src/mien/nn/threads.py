"""Runs kernels on torch's own threads.

After each of its operators torch's workers spin for a while. A second pool would fight them for
the cores; borrowing them instead starts a task in microseconds, and obeys `set_num_threads`.
"""

import ctypes
import sys
from collections.abc import Callable, Sequence
from functools import partial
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


def run(tasks: Sequence[Callable[[], object]]) -> None:
    """Run each task on a thread of its own, always the same one for the same place in the list."""
    if len(tasks) == 1:
        tasks[0]()
        return
    errors: list[BaseException] = []

    def work(start: int, end: int, _context: int) -> None:
        try:
            for task in tasks[start:end]:
                task()
        except BaseException as error:  # ctypes would swallow it, even a Ctrl-C
            errors.append(error)

    _parallel_for(0, len(tasks), 1, _Body(work), None)
    if errors:
        raise errors[0]


def share_out(jobs: Sequence[Callable[[int], Result]], costs: Sequence[int]) -> list[Result]:
    """The result of each job, which is told how many threads it may use.

    Jobs run side by side if that keeps most threads busy, and otherwise in turn on all threads.
    The same costs give the same threads, so a backward pass finds its data in the same cache.
    """
    workers = worthwhile(sum(costs), torch.get_num_threads())
    if workers == 1 or 2 * len(jobs) <= workers:
        return [job(workers) for job in jobs]
    shares: list[list[int]] = [[] for _ in range(min(workers, len(jobs)))]
    for index in sorted(range(len(jobs)), key=costs.__getitem__, reverse=True):
        min(shares, key=lambda share: sum(costs[i] for i in share)).append(index)
    results: dict[int, Result] = {}

    def work(share: list[int]) -> None:
        for index in share:
            results[index] = jobs[index](1)

    run([partial(work, share) for share in shares])
    return [results[index] for index in range(len(jobs))]
