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

# What repays handing work to another thread, whose cache does not hold the data.
_MULTIPLY_ADDS = 16_000_000
_FLOATS = 500_000

# From torch's stable C interface, in torch/csrc/stable/c/shim.h.
_Body = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
_torch = ctypes.CDLL("torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__)
_parallel_for = _torch.torch_parallel_for
_parallel_for.argtypes = [ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, _Body, ctypes.c_void_p]


def worthwhile(multiply_adds: int, workers: int) -> int:
    """How many of `workers` threads so much arithmetic can keep busy."""
    return max(1, min(workers, multiply_adds // _MULTIPLY_ADDS))


def run(tasks: Sequence[Callable[[], object]]) -> None:
    """Run each task on a thread of its own, always the same one for the same place in the list."""
    if len(tasks) == 1:
        tasks[0]()
        return
    # ctypes swallows what a callback raises. Only a Ctrl-C can strike before the `try`.
    errors: list[BaseException | None] = [KeyboardInterrupt()] * len(tasks)

    def work(start: int, end: int, _context: int) -> None:
        try:
            for index in range(start, end):
                tasks[index]()
                errors[index] = None
        except BaseException as error:
            errors[start] = error

    _parallel_for(0, len(tasks), 1, _Body(work), None)
    for error in errors:
        if error is not None:
            raise error


def in_parts(work: Callable[[slice], None], count: int, floats: int) -> None:
    """Call `work` on even parts of `count` items, which together pass over so many `floats`."""
    parts = max(1, min(count, floats // _FLOATS, torch.get_num_threads()))
    run([partial(work, slice(count * i // parts, count * (i + 1) // parts)) for i in range(parts)])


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
