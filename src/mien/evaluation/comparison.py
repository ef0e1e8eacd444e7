"""`compare`: several models, over seeds and folds, on one protocol."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mien.corpus import Corpus
from mien.corpus.splits import parse_split
from mien.errors import MienError
from mien.evaluation.entries import Entry, resolve
from mien.evaluation.protocols import Protocol, divide
from mien.evaluation.results import Comparison, Data, Failure, ModelResult, RunResult
from mien.evaluation.runner import Runner, workspace, write_text
from mien.evaluation.runs import Outcome, Run
from mien.evaluation.summaries import Scored, Truth, summarise
from mien.evaluation.tables import as_latex, as_markdown, long_table
from mien.files import PathLike
from mien.formats.csv_output import write_csv
from mien.inference.scoring import headline
from mien.inference.tables import check_target_names
from mien.models.registry import DEFAULT_MODEL
from mien.training.config import Variant
from mien.training.devices import checked_device
from mien.training.identity import versions

Finished = Mapping[str, Mapping[int, Sequence[Outcome]]]
"""By entry and seed, the outcome in each fold."""


def compare(
    corpus: Corpus | PathLike,
    models: Sequence[str] = (),
    *,
    output: PathLike | None = None,
    seeds: int = 3,
    seed: int = 0,
    folds: bool = False,
    dev_splits: bool = False,
    split: str = "test",
    variants: Mapping[str, Variant] | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    targets: Sequence[str] | None = None,
    modalities: Sequence[str] | None = None,
    device: str = "cpu",
    jobs: int | None = None,
    threads: int = 1,
    cluster: str | None = None,
) -> Comparison:
    """Train and score each model and the constant baseline. Failed runs are in `.failures`.

    Args:
        corpus: A corpus, or its folder.
        models: Names of models or variants. `hgmn:voice+face` reads only those modalities.
        output: A folder for the results, and for finished runs, which a later call reuses.
        seeds, seed: How many seeds, and the first of them.
        folds: Score each fold once, in place of the stored split.
        dev_splits: Score eight random splits of the validation speakers, as the fusion paper does.
        split: `test`, or `valid` to leave the test clips unread.
        variants: Further names, for models with settings of their own.
        preset, settings: As in `train`, for the models that have them.
        targets, modalities, device: As in `train`.
        jobs: How many local processes. By default, as many as fill the cores.
        threads: How many threads each run computes on.
        cluster: The address of a Dask scheduler, to use instead of local processes.
    """
    if seeds < 1 or seed < 0:
        raise MienError(f"There cannot be {seeds} seeds from {seed}; give 1 or more, from 0 up.")
    if folds and dev_splits:
        raise MienError("--folds and --dev-splits are two protocols; choose one.")
    protocol: Protocol = "folds" if folds else "dev-splits" if dev_splits else "split"
    corpus = corpus if isinstance(corpus, Corpus) else Corpus.open(corpus)
    corpus, side = corpus.select(targets=targets, modalities=modalities), parse_split(split)
    check_target_names(corpus.task, "model", "seed", "fold")
    names = [models] if isinstance(models, str) else [*models] or [*(variants or ())]
    entries = resolve(corpus, names or [DEFAULT_MODEL], variants or {}, preset, settings or {})
    divisions, numbers = divide(corpus, protocol, side), range(seed, seed + seeds)
    runner, device = Runner(jobs, threads, cluster), checked_device(device)
    # Seed by seed, so that an interrupted comparison has something of every model.
    runs = {
        (name, n, fold): Run(_label(name, n, fold), division.select(), entry, n, device, side)
        for n, (name, entry), (fold, division) in itertools.product(
            numbers, entries.items(), divisions.items()
        )
    }
    with workspace(output, "compare") as folder:
        outcomes = dict(zip(runs, runner.finish(list(runs.values()), folder), strict=True))

    finished: dict[str, dict[int, Sequence[Outcome]]] = {}
    for name, n in itertools.product(entries, numbers):
        done = [o for fold in divisions if isinstance(o := outcomes[name, n, fold], Outcome)]
        if len(done) == len(divisions):
            finished.setdefault(name, {})[n] = done
    scored = [division.split(side) for division in divisions.values()]
    truth = Truth.of(scored, pooled=folds)
    comparison = Comparison(
        corpus=Data(
            name=corpus.name,
            fingerprint=corpus.fingerprint,
            task=corpus.task,
            modalities=list(corpus.modality_names),
            clips=len({row for fold in scored for row in fold.rows}),
            speakers=truth.speaker_count,
        ),
        protocol=protocol,
        split=side,
        seeds=list(numbers),
        folds=[fold for fold in divisions if fold is not None],
        metric=headline(corpus.task),
        models=_results(entries, finished, truth, list(divisions)),
        failures=[
            Failure(run=runs[key].label, reason=reason)
            for key, reason in outcomes.items()
            if isinstance(reason, str)
        ],
        versions=versions(),
        device=device,
        threads=threads,
    )
    if output is not None:
        _write(comparison, _predictions(finished, truth, list(divisions)), Path(output))
    return comparison


def _label(name: str, seed: int, fold: int | None) -> str:
    return f"{name}, seed {seed}" + ("" if fold is None else f", fold {fold}")


def _results(
    entries: Mapping[str, Entry], finished: Finished, truth: Truth, folds: Sequence[int | None]
) -> dict[str, ModelResult]:
    scored = {
        name: {n: Scored.of(truth, [o.predictions for o in done]) for n, done in seeds.items()}
        for name, seeds in finished.items()
    }
    by_target = {target: summarise(truth.task, scored, target) for target in truth.task.names}
    return {
        name: ModelResult(
            **dict(entries[name]),
            seeds=list(finished[name]),
            mean=summary,
            targets={target: summaries[name] for target, summaries in by_target.items()},
            runs=[
                RunResult(**dict(outcome.record), seed=n, fold=fold, scores=scores.mean)
                for n, done in finished[name].items()
                for fold, outcome, scores in zip(folds, done, scored[name][n].folds, strict=True)
            ],
        )
        for name, summary in summarise(truth.task, scored, None).items()
    }


def _predictions(finished: Finished, truth: Truth, folds: Sequence[int | None]) -> pd.DataFrame:
    keys = [labels.drop(columns=truth.task.names) for labels in truth.labels]
    tables = [
        pd.concat(
            [
                pd.DataFrame({"model": name, "seed": n, "fold": fold}, index=rows.index),
                rows,
                outcome.predictions,
            ],
            axis=1,
        )
        for name, seeds in finished.items()
        for n, done in seeds.items()
        for fold, rows, outcome in zip(folds, keys, done, strict=True)
    ]
    return pd.concat(tables) if tables else pd.DataFrame(columns=["model", "seed", "fold", "id"])


def _write(comparison: Comparison, predictions: pd.DataFrame, folder: Path) -> None:
    write_csv(predictions, folder / "predictions.csv")
    write_csv(long_table(comparison), folder / "table.csv")
    write_text(folder / "table.md", as_markdown(comparison))
    write_text(folder / "table.tex", as_latex(comparison))
    write_text(folder / Comparison.file_name(), comparison.model_dump_json(indent=1))
