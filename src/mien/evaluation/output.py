"""The files that `compare` writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from mien.evaluation.kept import Kept
from mien.evaluation.results import Comparison
from mien.evaluation.summaries import Truth
from mien.evaluation.tables import as_latex, as_markdown, long_table
from mien.files import replacing_files
from mien.formats.csv_output import escaped

Finished = Mapping[str, Mapping[int, Sequence[Kept]]]
"""By entry and seed, the run in each fold."""


def write(comparison: Comparison, finished: Finished, truth: Truth, folder: Path) -> None:
    """They replace the earlier ones together, so that no table stands beside others' results."""
    with replacing_files(folder) as new:
        _write_predictions(finished, truth, [*comparison.folds] or [None], new / "predictions.csv")
        escaped(long_table(comparison)).to_csv(new / "table.csv", index=False)
        (new / "table.md").write_text(as_markdown(comparison), encoding="utf-8")
        (new / "table.tex").write_text(as_latex(comparison), encoding="utf-8")
        comparison.write(new)


def _write_predictions(
    finished: Finished, truth: Truth, folds: Sequence[int | None], path: Path
) -> None:
    """One run at a time, under the columns of all."""
    keys = [escaped(labels.drop(columns=truth.task.names)) for labels in truth.labels]
    runs = [
        ({"model": name, "seed": seed, "fold": fold}, rows, kept)
        for name, seeds in finished.items()
        for seed, done in seeds.items()
        for fold, rows, kept in zip(folds, keys, done, strict=True)
    ]
    own = dict.fromkeys(column for _, _, kept in runs for column in kept.columns)
    header = escaped(pd.DataFrame(columns=["model", "seed", "fold", *keys[0], *own]))
    with path.open("w", encoding="utf-8", newline="") as file:
        header.to_csv(file, index=False)
        for which, rows, kept in runs:
            parts = escaped(pd.DataFrame(which, rows.index)), rows, escaped(kept.predictions())
            table = pd.concat(parts, axis=1).reindex(columns=header.columns)
            table.to_csv(file, header=False, index=False)
