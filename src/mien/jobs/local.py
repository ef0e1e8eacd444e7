"""Jobs in local processes."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from mien.jobs.job import Item, Report, Result, worker_died
from mien.progress import console

# Read by libraries that a job loads after it has started.
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


def in_processes(
    job: Callable[[Item], Report[Result]], items: Sequence[Item], count: int, threads: int
) -> Generator[tuple[int, Report[Result]], None, None]:
    """Run each item on one of `count` workers, and once more if its worker dies."""
    workers = [_Worker(threads) for _ in range(count)]
    idle, waiting, retried = list(workers), deque(range(len(items))), set()
    running: dict[Future[Report[Result]], tuple[_Worker, int]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                worker, index = idle.pop(), waiting.popleft()
                running[worker.submit(job, items[index])] = worker, index
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, index = running.pop(future)
                idle.append(worker)
                if not isinstance(future.exception(), BrokenProcessPool):
                    yield index, future.result()
                elif index in retried:
                    yield index, Report(worker_died())
                else:
                    retried.add(index)
                    waiting.appendleft(index)
    finally:
        for worker in workers:
            worker.stop()


class _Worker:
    """A pool of one process: a death breaks its whole pool, and so takes only its own job along."""

    def __init__(self, threads: int) -> None:
        self._environment = dict.fromkeys(_THREAD_VARIABLES, str(threads))
        self._lifeline, self._held_end = Pipe(duplex=False)
        self._pool = self._start()

    def _start(self) -> Any:
        return ProcessPoolExecutor(
            1, initializer=_settle_in, initargs=(self._lifeline,), env=self._environment
        )

    def submit(self, job: Callable[[Item], Result], item: Item) -> Future[Result]:
        try:
            future: Future[Result] = self._pool.submit(job, item)
        except BrokenProcessPool:
            self._pool.shutdown()
            self._pool = self._start()
            future = self._pool.submit(job, item)
        return future

    def stop(self) -> None:
        self._pool.shutdown(kill_workers=True)
        self._lifeline.close()
        self._held_end.close()


def _settle_in(lifeline: Connection) -> None:
    """Leave Ctrl-C and the terminal to the parent, and end when it does, however it does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    console.quiet = True

    def follow_parent() -> None:
        lifeline.poll(None)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
