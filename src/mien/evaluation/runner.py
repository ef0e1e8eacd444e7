"""Spreads runs over workers, and keeps each in a file as it finishes."""

import logging
import math
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mien.errors import MienError
from mien.evaluation.runs import Outcome, Record, Run, execute
from mien.files import PathLike, claim_folder, recover, replacing_file
from mien.inference.scoring import headline
from mien.jobs import count_workers, map_jobs
from mien.progress import console

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runner:
    jobs: int | None
    threads: int
    cluster: str | None

    def __post_init__(self) -> None:
        if self.threads < 1:
            raise MienError(f"--threads is {self.threads}; give 1 or more.")
        count_workers(self.jobs)

    def finish(self, runs: Sequence[Run], folder: Path) -> list[Outcome | str]:
        """Each run's outcome, or why it failed. Runs that `folder` holds are not repeated."""
        recover(folder / "runs")
        paths = [folder / "runs" / f"{run.key(self.threads)}.npz" for run in runs]
        outcomes: dict[Path, Outcome | str] = {p: kept for p in paths if (kept := _load(p))}
        todo = list(
            {p: run for p, run in zip(paths, runs, strict=True) if p not in outcomes}.items()
        )
        if outcomes:
            _say(f"{len(outcomes)} of {len(outcomes) + len(todo)} runs are kept from before.")
        work = [run for _, run in todo]
        results = map_jobs(
            execute, work, jobs=self.jobs, threads=self.threads, cluster=self.cluster
        )
        with closing(results):
            for count, (index, outcome) in enumerate(results, 1):
                path, run = todo[index]
                if isinstance(outcome, Exception):
                    expected = isinstance(outcome, MienError)
                    outcomes[path] = reason = str(outcome) if expected else repr(outcome)
                    trace = None if expected else outcome
                    logger.warning("%s failed: %s", run.label, reason, exc_info=trace)
                    continue
                _save(outcome, path)
                outcomes[path] = outcome
                _say(f"[{count}/{len(todo)}] {run.label}: {_describe(run, outcome.record)}")
        return [outcomes[path] for path in paths]


@contextmanager
def workspace(output: PathLike | None, command: str) -> Iterator[Path]:
    """A folder that is new, empty or `command`'s own. Without `output` it is a temporary one."""
    if output is None:
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch)
        return
    claim_folder(Path(output), command)
    yield Path(output)


def write_text(path: Path, text: str) -> None:
    with replacing_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def _save(outcome: Outcome, path: Path) -> None:
    table = outcome.predictions
    numeric = set(table.select_dtypes("number"))
    columns = [np.asarray(table[name], None if name in numeric else str) for name in table]
    with replacing_file(path) as scratch:
        names = np.array(table.columns, str)
        np.savez(scratch, *columns, names=names, record=outcome.record.model_dump_json())


def _load(path: Path) -> Outcome | None:
    """None if the file is missing or damaged, so that the run is made again."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            columns = {str(name): arrays[f"arr_{i}"] for i, name in enumerate(arrays["names"])}
            return Outcome(Record.model_validate_json(str(arrays["record"])), pd.DataFrame(columns))
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
        return None


def _describe(run: Run, record: Record) -> str:
    metric = headline(run.corpus.task)
    score = f"valid {metric} {record.validation.get(metric, math.nan):.3f}"
    return f"{score if record.validation else 'pruned'}, {record.seconds:.0f} s"


def _say(text: str) -> None:
    console.out(text, highlight=False)
