"""Fits a pipeline to a corpus's training clips, choosing on its validation clips."""

import logging
from typing import Any

import numpy as np
import torch

from mien.corpus import Corpus
from mien.errors import MienError
from mien.models.ensemble import Ensemble
from mien.models.finetuning import model_to_tune
from mien.models.network import DirectFit, Network, Predictor, Problem
from mien.models.settings import Settings
from mien.training.checkpoints import Checkpoints
from mien.training.ensembles import train_ensemble
from mien.training.finishing import HeldOut, finished
from mien.training.history import OnEpoch
from mien.training.loop import Course, train_network
from mien.training.pipeline import Pipeline
from mien.training.preprocessing import Preprocessing

logger = logging.getLogger(__name__)


def with_signal(corpus: Corpus) -> Corpus:
    """Without the modalities that no training clip has, which could only mislead later."""
    training = _labelled(corpus, "train")
    seen = [name for name, own in training.modalities.items() if training.covers(own).any()]
    if not seen:
        raise MienError("Every modality is absent in every training clip; check the features.")
    for name in corpus.modality_names:
        if name not in seen:
            logger.warning("%r is absent in every training clip, so the model ignores it.", name)
    return corpus.select(modalities=seen)


def fit(
    corpus: Corpus,
    model: type[Predictor[Any]],
    settings: Settings,
    *,
    seed: int,
    device: str,
    on_epoch: OnEpoch,
    checkpoints: Checkpoints,
) -> tuple[Pipeline, bool]:
    """The pipeline, and whether some of its members learnt from the validation clips.

    The test split is dropped here, before anything is read of it.
    """
    training, validation = _labelled(corpus, "train"), _labelled(corpus, "valid")
    _check_speakers(training, settings)
    text_model = model_to_tune(corpus, settings)
    preprocessing = Preprocessing.fit(training, settings)
    speakers = training.clips["speaker"].nunique()
    grouped = bool(training.clips["group"].dropna().duplicated().any())
    problem = Problem(
        task=corpus.task,
        widths=preprocessing.widths,
        speakers=speakers,
        grouped=grouped,
        text_model=text_model,
    )

    # Forking leaves the caller's own random numbers as they were.
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        predictor = model(problem, settings).to(device)
        pipeline = Pipeline(preprocessing, predictor, device)
        course = Course(np.random.default_rng(seed), on_epoch, checkpoints)
        held_out = _train(pipeline, training, validation, course)
    predictor.eval()
    return finished(pipeline, training, held_out), len(held_out) > 1


def _train(pipeline: Pipeline, training: Corpus, validation: Corpus, course: Course) -> HeldOut:
    match predictor := pipeline.predictor:
        case Ensemble():
            return train_ensemble(predictor, pipeline, training, validation, course)
        case Network():
            train_network(predictor, *pipeline.lessons(training, validation), course)
        case DirectFit():
            sides = pipeline.lessons(training, validation)
            predictor.eval().fit(*(side.labelled() for side in sides))
    return [(predictor, validation)]


def _labelled(corpus: Corpus, split: str) -> Corpus:
    """The clips of `split` that have at least one label."""
    side = corpus.split(split)
    known = ~np.isnan(side.labels)
    lacking = [name for name, rows in zip(side.task.names, known.T, strict=True) if not rows.any()]
    if lacking and (split == "train" or not known.any()):
        raise MienError(f"No {split} clip has a label for {lacking[0]!r}; label some.")
    return side.subset(side.labelled)


def _check_speakers(training: Corpus, settings: Settings) -> None:
    if settings.scaling == "speaker" and not training.clips["speaker"].dropna().duplicated().any():
        raise MienError(
            "Scaling per speaker needs several clips of a speaker; name them in a `speaker` column,"
            " or use scaling=robust."
        )
