"""One way to spread jobs: over local processes, or over a Dask cluster."""

from collections.abc import Callable, Generator, Sequence
from functools import partial

from joblib import cpu_count

from mien.errors import MienError
from mien.jobs.cluster import on_cluster
from mien.jobs.job import Item, Result, WorkerDiedError, run_here, run_remotely
from mien.jobs.local import in_processes

__all__ = ["WorkerDiedError", "count_workers", "map_jobs"]


def count_workers(jobs: int | None, threads: int = 1) -> int:
    """How many local processes `jobs` stands for: by default, as many as fill the cores."""
    if jobs is not None and jobs < 1:
        raise MienError(f"--jobs is {jobs}; give 1 or more, or leave it out to use every core.")
    return jobs or max(1, int(cpu_count()) // threads)


def map_jobs(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    jobs: int | None = None,
    threads: int = 1,
    cluster: str | None = None,
) -> Generator[tuple[int, Result | Exception], None, None]:
    """Yield each item's index with `function(item)`, or with what it raised, as each finishes.

    An item whose worker dies is tried again, and then gets `WorkerDiedError`; no other suffers.
    Warnings that mien logs in a worker are logged here. Closing the iterator stops the work.

    Args:
        function: Picklable, such as a top-level function or a `functools.partial` of one.
        jobs: How many local processes. One process, or one item, needs no worker.
        threads: How many threads each job computes on, wherever it runs.
        cluster: The address of a Dask scheduler, to use instead of local processes.

    >>> sorted(map_jobs(abs, [-2, 3], jobs=1))
    [(0, 2), (1, 3)]
    """
    workers = min(count_workers(jobs, threads), len(items))
    if workers == 0 or (workers == 1 and cluster is None):
        for index, item in enumerate(items):
            yield index, run_here(function, threads, item)
        return
    job = partial(run_remotely, function, threads)
    reports = (
        on_cluster(job, items, cluster) if cluster else in_processes(job, items, workers, threads)
    )
    try:
        for index, report in reports:
            yield index, report.deliver()
    finally:
        reports.close()
