"""Fits a pipeline to a corpus's training clips, choosing on its validation clips."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from mien.corpus import Corpus
from mien.errors import MienError
from mien.models.network import DirectFit, Network, Predictor, Problem
from mien.models.settings import Settings
from mien.training.loop import OnEpoch, train_network
from mien.training.losses import validation_error
from mien.training.pipeline import Pipeline, without_signal
from mien.training.preprocessing import Preprocessing, frame_rate

logger = logging.getLogger(__name__)

_SMOOTHING_SECONDS = (0.0, 0.1, 0.25, 0.5, 1.0, 2.0)


def fit(
    corpus: Corpus,
    model: type[Predictor[Any]],
    settings: Settings,
    *,
    seed: int,
    device: str,
    on_epoch: OnEpoch,
) -> Pipeline:
    """The test split is dropped here, before anything is read of it."""
    training, validation = _labelled(corpus, "train"), _labelled(corpus, "valid")
    _check_signal(training, settings)
    preprocessing = Preprocessing.fit(training, settings)
    speakers, names = pd.factorize(training.clips["speaker"])
    grouped = bool(training.clips["group"].dropna().duplicated().any())
    problem = Problem(
        task=corpus.task, widths=preprocessing.widths, speakers=len(names), grouped=grouped
    )

    # Forking leaves the caller's own random numbers as they were.
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        predictor = model(problem, settings).to(device)
        pipeline = Pipeline(preprocessing, predictor, device)
        examples = replace(pipeline.examples(training, labelled=True), speakers=speakers)
        held_out = pipeline.examples(validation, labelled=True)
        if any(np.isnan(side.labels).all() for side in (examples, held_out)):  # type: ignore[arg-type]
            raise MienError("The delay is longer than the rated recordings; set a shorter `delay`.")
        if isinstance(predictor, Network):
            train_network(predictor, examples, held_out, np.random.default_rng(seed), on_epoch)
        elif isinstance(predictor, DirectFit):
            predictor.eval().fit(examples.labelled(), held_out.labelled())
    if corpus.task.resolution == "frame":
        return _with_smoothing(pipeline, validation, settings)
    return pipeline


def _labelled(corpus: Corpus, split: str) -> Corpus:
    """The clips of `split` that have at least one label."""
    side = corpus.split(split)
    known = ~np.isnan(side.labels)
    lacking = [name for name, rows in zip(side.task.names, known.T, strict=True) if not rows.any()]
    if lacking and (split == "train" or not known.any()):
        raise MienError(f"No {split} clip has a label for {lacking[0]!r}; label some.")
    rated = known.any(axis=1)
    if side.task.resolution == "frame":
        rated = np.logical_or.reduceat(rated, np.cumsum(side.lengths) - side.lengths)
    return side.subset(rated)


def _check_signal(training: Corpus, settings: Settings) -> None:
    if without_signal(training).all():
        raise MienError("Every modality is absent in every training clip; check the features.")
    for name, modality in training.modalities.items():
        if not training.covers(modality).any():
            logger.warning("%r is absent in every training clip, so the model ignores it.", name)
    if settings.scaling == "speaker" and not training.clips["speaker"].dropna().duplicated().any():
        raise MienError(
            "Scaling per speaker needs several clips of a speaker; name them in a `speaker` column,"
            " or use scaling=robust."
        )


def _with_smoothing(pipeline: Pipeline, validation: Corpus, settings: Settings) -> Pipeline:
    """Give the pipeline the filter that was asked for, or else the one that validates best."""
    rate, timing = frame_rate(validation), pipeline.preprocessing.timing
    seconds = _SMOOTHING_SECONDS if settings.smoothing is None else [settings.smoothing]
    candidates = [timing.model_copy(update={"smoothing": round(s * rate)}) for s in seconds]
    rough, labels = pipeline.estimate(validation).values, torch.from_numpy(validation.labels)
    errors = [
        validation_error(
            pipeline.task, torch.from_numpy(t.smooth(rough, validation.lengths)), labels
        )
        for t in candidates
    ]
    best = candidates[int(np.argmin(errors))]
    return replace(pipeline, preprocessing=replace(pipeline.preprocessing, timing=best))
