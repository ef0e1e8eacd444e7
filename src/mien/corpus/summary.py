"""What a corpus holds, as small tables."""

import numpy as np
import pandas as pd

from mien.corpus.alignment import describe_step
from mien.corpus.clip import SPLITS
from mien.corpus.corpus import Corpus


def overview(corpus: Corpus) -> str:
    lengths = corpus.lengths
    folds = f", in {len(corpus.folds)} folds" if corpus.folds else ""
    return (
        f"{len(corpus)} clips of {lengths.min()} to {lengths.max()} steps"
        f" ({describe_step(corpus.step)}){folds}; fingerprint {corpus.fingerprint}"
    )


def splits(corpus: Corpus) -> pd.DataFrame:
    clips = corpus.clips
    sides = {split: clips[clips["split"] == split] for split in SPLITS}
    if clips["split"].notna().any():
        sides["none"] = clips[clips["split"].isna()]  # type: ignore[index]
    rows = [
        (name, len(side), side["speaker"].nunique()) for name, side in sides.items() if len(side)
    ]
    return pd.DataFrame(rows, columns=["split", "clips", "speakers"])


def modalities(corpus: Corpus) -> pd.DataFrame:
    steps, missing = corpus.steps, corpus.store.manifest.missing_values
    return pd.DataFrame(
        {
            "modality": name,
            "columns": len(modality.layout.columns),
            "steps present": f"{modality.present[steps].mean():.1%}",
            "clips without": int((~corpus.covers(modality)).sum()),
            "missing values": missing[name],
            "reliability": modality.layout.reliability,
        }
        for name, modality in corpus.modalities.items()
    )


def targets(corpus: Corpus) -> pd.DataFrame:
    if not corpus.target_names:
        return pd.DataFrame()
    task, rows = corpus.task, []
    for target, column in zip(task.targets, corpus.labels.T, strict=True):
        known = column[~np.isnan(column)]
        if task.kind == "classes":
            counts = np.bincount(known.astype(int), minlength=len(target.classes))
            values = ", ".join(f"{c} ({n})" for c, n in zip(target.classes, counts, strict=True))
        elif task.kind == "multilabel":
            values = f"{np.count_nonzero(known > 0)} positive"
        else:
            values = f"{known.min():.4g} to {known.max():.4g}" if len(known) else ""
        rows.append((target.name, f"{task.kind} per {task.resolution}", len(known), values))
    return pd.DataFrame(rows, columns=["target", "task", "labels", "values"])
