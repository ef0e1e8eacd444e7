"""Fits a pipeline to a corpus's training clips, choosing on its validation clips."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from mien.corpus import Corpus
from mien.errors import MienError
from mien.models.ensemble import Ensemble
from mien.models.finetuning import TunableEnsemble, model_to_tune
from mien.models.network import DirectFit, Network, Predictor, Problem
from mien.models.settings import Settings
from mien.training.batching import Examples
from mien.training.checkpoints import Checkpoints
from mien.training.finishing import HeldOut, finished
from mien.training.history import Epoch, OnEpoch
from mien.training.loop import train_network
from mien.training.losses import best_candidate
from mien.training.pipeline import Pipeline
from mien.training.preprocessing import Preprocessing
from mien.training.rotation import rotations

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
        random = np.random.default_rng(seed)
        held_out = _train(pipeline, training, validation, random, on_epoch, checkpoints)
    predictor.eval()
    return finished(pipeline, training, held_out), len(held_out) > 1


def _train(
    pipeline: Pipeline,
    training: Corpus,
    validation: Corpus,
    random: np.random.Generator,
    on_epoch: OnEpoch,
    checkpoints: Checkpoints,
) -> HeldOut:
    predictor = pipeline.predictor
    if isinstance(predictor, Network):
        examples, held_out = _examples(pipeline, training, validation)
        train_network(predictor, examples, held_out, random, on_epoch, checkpoints)
    elif isinstance(predictor, DirectFit):
        predictor.eval().fit(*(e.labelled() for e in _examples(pipeline, training, validation)))
    elif isinstance(predictor, Ensemble):
        sides = rotations(training, validation, predictor.settings, random)
        members = list(zip(predictor.members, sides, strict=True))
        for number, (member, side) in enumerate(members, start=1):
            report = partial(_report_member, on_epoch, number)
            train_network(member, *_examples(pipeline, *side), random, report, checkpoints)
        if isinstance(predictor, TunableEnsemble) and predictor.tuned is not None:
            examples, held_out = _examples(pipeline, training, validation)
            train_network(predictor.tuned, examples, held_out, random, on_epoch, checkpoints)
            _choose_share(predictor.eval(), held_out)
        if any(own is not validation for _, own in sides):
            return [(member, own) for member, (_, own) in members]
    return [(predictor, validation)]


@torch.no_grad()
def _choose_share(ensemble: TunableEnsemble[Any], validation: Examples) -> None:
    """Give the tuned encoder the share, in twentieths, under which the mix validates best."""
    shares = torch.linspace(0, 1, 21, device=validation.device)
    batches, labels = zip(*validation.labelled(), strict=True)
    mixes = zip(*(ensemble.mixes(batch, shares) for batch in batches), strict=True)
    candidates = (torch.cat([output.values for output in mix]) for mix in mixes)
    best = best_candidate(ensemble.problem.task, candidates, torch.cat(labels))
    ensemble.share.copy_(shares[best])


def _examples(
    pipeline: Pipeline, training: Corpus, validation: Corpus
) -> tuple[Examples, Examples]:
    speakers = pd.factorize(training.clips["speaker"])[0]
    examples = replace(pipeline.examples(training, labelled=True), speakers=speakers)
    held_out = pipeline.examples(validation, labelled=True)
    if any(side.labels is None or np.isnan(side.labels).all() for side in (examples, held_out)):
        raise MienError("The delay is longer than the rated recordings; set a shorter `delay`.")
    return examples, held_out


def _report_member(on_epoch: OnEpoch, number: int, epoch: Epoch) -> None:
    on_epoch(epoch.model_copy(update={"phase": f"member {number}"}))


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
