"""Jobs on a Dask cluster, whose workers have mien installed and see the same files."""

import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from mien.errors import MienError, needs_extra
from mien.jobs.job import Item, Report, Result, worker_died

logger = logging.getLogger(__name__)


def on_cluster(
    job: Callable[[Item], Report[Result]], items: Sequence[Item], address: str
) -> Generator[tuple[int, Report[Result]], None, None]:
    """Run each item through the scheduler at `address`, which reruns those of a lost worker."""
    with needs_extra("cluster", "--cluster"):
        from distributed import KilledWorker, as_completed
    client = _connect(address)

    def run(indices: Sequence[int]) -> Iterator[tuple[int, Report[Result] | None]]:
        # Items are bound in a partial, because Dask would search a bare one for tasks to run.
        futures = {client.submit(partial(job, items[i]), pure=False): i for i in indices}
        for future in as_completed(futures, loop=client.loop):
            try:
                report = future.result()
            except KilledWorker:
                report = None
            except CancelledError as error:
                raise MienError(
                    f"The scheduler at {address} has gone; start it and run the command again."
                ) from error
            yield futures.pop(future), report

    with client:
        suspects = []
        for index, report in run(range(len(items))):
            if report is None:
                suspects.append(index)
            else:
                yield index, report
        # Dask blames every job that a dying worker held, so each gets a turn on its own.
        for suspect in suspects:
            for index, report in run([suspect]):
                yield index, report or Report(worker_died())


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MienError(
            f"No Dask scheduler answers at {address}; give --cluster the address that"
            " `dask scheduler` prints, such as tcp://HOST:8786."
        ) from error
    if not client.nthreads():
        logger.warning("The cluster at %s has no workers yet; waiting for one.", address)
    return client
