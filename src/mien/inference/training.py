"""`train`: from a corpus to a trained model."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from mien.corpus import Corpus
from mien.errors import MienError
from mien.files import PathLike
from mien.inference.card import Card
from mien.inference.model import Model
from mien.models.ensemble import EnsembleSettings
from mien.models.registry import DEFAULT_MODEL, find_model, settings_for
from mien.training.devices import checked_device
from mien.training.fitting import fit
from mien.training.loop import Epoch, OnEpoch


def train(
    corpus: Corpus | PathLike,
    model: str | None = None,
    *,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    targets: Sequence[str] | None = None,
    modalities: Sequence[str] | None = None,
    seed: int = 0,
    device: str = "cpu",
    on_epoch: OnEpoch | None = None,
) -> Model:
    """Train on the `train` split, and choose on `valid`. The test split is never read.

    Args:
        corpus: A corpus, or its folder.
        model: A name from the registry. By default `auto`.
        preset: A named recipe, such as `paper`.
        settings: Changes to the model's settings, such as `{"epochs": 20}`.
        targets, modalities: Use only these.
        seed: With the same number of threads, the same seed gives the same model.
        device: Where PyTorch runs, such as `cuda`.
        on_epoch: Called after each epoch. It may raise to stop the training.
    """
    if not 0 <= seed < 2**63:
        raise MienError(f"The seed cannot be {seed}; give a whole number from 0 up.")
    corpus = corpus if isinstance(corpus, Corpus) else Corpus.open(corpus)
    corpus = corpus.select(targets=targets, modalities=modalities)
    name = model or DEFAULT_MODEL
    predictor, chosen = find_model(name, corpus.task), settings_for(name, preset, settings)
    history = []

    def record(epoch: Epoch) -> None:
        history.append(epoch)
        if on_epoch is not None:
            on_epoch(epoch)

    pipeline = fit(
        corpus, predictor, chosen, seed=seed, device=checked_device(device), on_epoch=record
    )
    rotated = isinstance(chosen, EnsembleSettings) and chosen.rotation and chosen.members > 1
    card = Card(
        model=name,
        settings=chosen.model_dump(mode="json"),
        seed=seed,
        problem=pipeline.predictor.problem,
        timing=pipeline.preprocessing.timing,
        calibration=pipeline.calibration,
        layouts=corpus.layouts,
        step=corpus.step,
        recipe=corpus.recipe,
        fingerprint=corpus.fingerprint,
        validation_ids=corpus.split("valid").clips["id"].tolist() if rotated else [],
        versions={package: version(package) for package in ("mien", "torch", "numpy")},
        history=history,
    )
    return Model(card, pipeline)
