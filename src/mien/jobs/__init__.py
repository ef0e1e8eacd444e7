"""One way to spread jobs: over local processes, or over a Dask cluster."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial

from joblib import cpu_count

from mien.errors import MienError
from mien.jobs.cluster import on_cluster
from mien.jobs.job import Item, Result, WorkerDiedError, run_here, run_remotely
from mien.jobs.local import Processes

__all__ = ["WorkerDiedError", "Workers", "count_workers", "map_jobs"]


def count_workers(jobs: int | None, threads: int = 1) -> int:
    """How many local processes `jobs` stands for: by default, as many as fill the cores."""
    if jobs is not None and jobs < 1:
        raise MienError(f"--jobs is {jobs}; give 1 or more, or leave it out to use every core.")
    if threads < 1:
        raise MienError(f"--threads is {threads}; give 1 or more.")
    return jobs or max(1, int(cpu_count()) // threads)


class Workers:
    """Where jobs run. Local processes serve one `map` after another, until `close`.

    Args:
        jobs: How many local processes. One process, or one item, needs no worker.
        threads: How many threads each job computes on, wherever it runs.
        cluster: The address of a Dask scheduler, to use instead of local processes.
    """

    def __init__(self, jobs: int | None, threads: int, cluster: str | None) -> None:
        self.threads, self._cluster = threads, cluster
        self._processes = Processes(count_workers(jobs, threads), threads)

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Generator[tuple[int, Result | Exception], None, None]:
        """Yield each item's index with `function(item)`, or with what it raised, as each finishes.

        `function` is a top-level one, or a `functools.partial` of one. An item whose worker dies
        is tried again, and then gets `WorkerDiedError`; no other suffers. Warnings that mien logs
        in a worker are logged here. Closing the iterator stops the work.
        """
        job = partial(run_remotely, function, self.threads)
        if self._cluster and items:
            reports = on_cluster(job, items, self._cluster)
        elif min(self._processes.count, len(items)) > 1:
            reports = self._processes.map(job, items)
        else:
            for index, item in enumerate(items):
                yield index, run_here(function, self.threads, item)
            return
        with closing(reports):
            for index, report in reports:
                yield index, report.deliver()

    def close(self) -> None:
        self._processes.stop()


def map_jobs(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    jobs: int | None = None,
    threads: int = 1,
    cluster: str | None = None,
) -> Generator[tuple[int, Result | Exception], None, None]:
    """`Workers.map`, on workers of its own.

    >>> sorted(map_jobs(abs, [-2, 3], jobs=1))
    [(0, 2), (1, 3)]
    """
    with closing(Workers(jobs, threads, cluster)) as workers:
        yield from workers.map(function, items)
