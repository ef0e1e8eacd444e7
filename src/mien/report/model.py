"""The report on one trained model."""

from collections.abc import Sequence

import numpy as np

from mien.corpus import Corpus
from mien.errors import MienError
from mien.files import PathLike
from mien.inference.assessment import held_out_from
from mien.inference.compatibility import as_in_training
from mien.inference.model import Model
from mien.inference.scoring import Scores, headline
from mien.inference.tables import prediction_table
from mien.report import curves, errors, scores
from mien.report.content import Report, Section, Table
from mien.report.drawing import Figure
from mien.report.page import is_simulated
from mien.report.predicted import Predicted
from mien.report.wording import against_constant, beats, count, listed, number

_TRIAL_STEPS = 15_000
"""Robustness takes a dozen passes, and so is measured on about this many steps."""
_TRIAL_WORDS = 750
"""The same for a fine-tuned text encoder, which is far slower."""
_CAVEATS = {
    "train": "The model learnt from these clips, so their scores say nothing about new ones.",
    "valid": "These clips also guided the training, so their scores are a little optimistic.",
}


def of_model(model: Model, corpus: Corpus | PathLike, split: str = "valid") -> Report:
    """How a model does on one split of a corpus. No other split's labels are read."""
    corpus = corpus if isinstance(corpus, Corpus) else Corpus.open(corpus)
    return Report([model_section(model, corpus.split(split))])


def model_section(model: Model, clips: Corpus, leading: Sequence[Figure] = ()) -> Section:
    """`clips` are of one split. The `leading` figures come before the model's own."""
    task, metric, split = model.task, headline(model.task), clips.clips["split"][0]
    clips = as_in_training(clips, model.card).select(targets=task.names)
    steps = _TRIAL_WORDS if model.pipeline.predictor.reads_words else _TRIAL_STEPS
    trial = model.evaluate(_sample(clips, steps), robustness=True)
    pipeline = held_out_from(model.card, model.pipeline, clips)
    ours, constant = (
        Predicted(clips, prediction_table(clips, task, estimates))
        for estimates in (pipeline.estimate(clips), pipeline.constant(clips))
    )
    scored, baseline = (Scores.of(task, ours.labels, p.predictions) for p in (ours, constant))
    verdict, summary = against_constant(
        model.card.model, metric, scored.mean[metric], baseline.mean[metric], len(task.names)
    )
    speakers, floor = ours.by_speaker(), constant.by_speaker()
    if len(speakers) > 1:
        ahead = sum(beats(metric, own, floor.get(who, np.nan)) for who, own in speakers.items())
        summary += f" The model is ahead for {ahead:,} of {len(speakers):,} speakers."
    notes = [_CAVEATS[split]] if split in _CAVEATS else []
    if pipeline is not model.pipeline:
        notes.append(
            "This is the ensemble's first member alone: the others learnt from these clips."
        )
    if trial.clips < len(clips):
        notes.append(f"Modalities and robustness are tried on a sample of {trial.clips:,} clips.")
    return Section(
        subject=f"{listed(task.names)} from {', '.join(clips.modality_names)}"
        f" · {count(len(clips), f'{split} clip')} · seed {model.card.seed}",
        verdict=verdict,
        summary=summary,
        notes=notes,
        figures=[
            *leading,
            *curves.over_time(ours),
            *errors.against_truth(ours),
            *scores.learning_curves(model.card.history),
            *scores.speaker_scores(speakers, floor, metric),
            *scores.modality_gains(trial, metric),
            scores.robustness(trial, metric),
            *curves.energy_and_arousal(ours),
        ],
        tables=[_score_table(scored, baseline), *errors.worst_errors(ours)],
        simulated=is_simulated(clips),
    )


def _sample(clips: Corpus, steps: int) -> Corpus:
    """Labelled clips, drawn at random until they have this many steps."""
    rated = clips.labelled
    if not rated.any():
        raise MienError("These clips have no labels to score; choose another split.")
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(rated))
    enough = np.searchsorted(np.cumsum(clips.lengths[drawn]), steps) + 1
    return clips.subset(np.sort(drawn[:enough]))


def _score_table(ours: Scores, constant: Scores) -> Table:
    pairs = [(name, own, constant.targets[name]) for name, own in ours.targets.items()]
    if len(pairs) > 1:
        pairs.append(("mean", ours.mean, constant.mean))
    metrics = list(dict.fromkeys(metric for _, own, _ in pairs for metric in own))
    if len(pairs) == 1:
        rows = [[m, number(ours.mean[m]), number(constant.mean[m])] for m in metrics]
        return Table("Scores", ["metric", "model", "constant"], rows)
    rows = [
        [name, *(f"{number(a[m])} ({number(b[m])})" if m in a else "" for m in metrics)]
        for name, a, b in pairs
    ]
    return Table("Scores", ["target", *metrics], rows, "The constant baseline's are in brackets.")
