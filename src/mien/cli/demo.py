"""`mien demo`"""

from pathlib import Path
from typing import TYPE_CHECKING

import mien
from mien.cli import options
from mien.cli.printing import print_table

if TYPE_CHECKING:
    from mien import Corpus


def demo(output: options.OutputFolder) -> None:
    """Train both papers' models on simulated data. Nothing is downloaded."""
    from mien.corpus.simulation import simulate_clips, simulate_recordings

    print("The data is simulated: by turns someone else is heard, or the face is lost.")
    print("\nSentiment of clips, on held-out speakers")
    _contest(simulate_clips(), output / "clips", "hgmn", "hgmn", "mae")
    print("\nArousal and valence over time, on held-out speakers")
    _contest(simulate_recordings(), output / "recordings", "caf", "lstm", "ccc")
    print(f"\nThe corpora and models are in {output}. Try:")
    print(f"  mien predict {output / 'recordings-caf'} {output / 'recordings'} -o predictions.csv")


def _contest(corpus: "Corpus", folder: Path, fused: str, single: str, metric: str) -> None:
    """Print a model's test scores beside those of each modality alone, and of the constant."""
    corpus.save(folder)
    model = mien.train(corpus, fused)
    model.save(f"{folder}-{fused}")
    evaluation = model.evaluate(corpus.split("test"))
    scores = {fused: evaluation.scores}
    for name in corpus.modality_names:
        alone = mien.train(corpus, single, modalities=[name])
        scores[f"{name} alone"] = alone.evaluate(corpus.split("test")).scores
    scores["constant"] = evaluation.constant
    print_table(
        ["model", *(f"{target} {metric.upper()}" for target in corpus.task.names)],
        ([name, *(t[metric] for t in s.targets.values())] for name, s in scores.items()),
    )
