"""A trained model's scores on a corpus."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from mien.corpus import Corpus
from mien.errors import MienError
from mien.inference.card import Card
from mien.inference.digests import among, id_digests
from mien.inference.robustness import Fault, faults
from mien.inference.scoring import Scores
from mien.inference.tables import label_table, prediction_table
from mien.models.ensemble import Ensemble
from mien.training.pipeline import Estimates, Pipeline, without_signal

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """A model's scores on some clips, beside those of its training data's constant."""

    scores: Scores
    constant: Scores
    clips: int
    clips_without_signal: int
    """Those in which every modality is absent, and which got the constant."""
    first_member_only: bool
    """Whether they are validation clips, which the other members of an ensemble learnt from."""
    fingerprint: str
    robustness: dict[Fault, Scores]

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "scores": self.scores.to_json(),
            "constant": self.constant.to_json(),
            "robustness": [vars(f) | {"scores": s.to_json()} for f, s in self.robustness.items()],
        }


def held_out_from(card: Card, pipeline: Pipeline, corpus: Corpus) -> Pipeline:
    """As much of `pipeline` as can be scored honestly on `corpus`."""
    if not isinstance(pipeline.predictor, Ensemble):
        return pipeline
    # Preparing the same table again, with another target say, changes the fingerprint.
    related = corpus.fingerprint == card.fingerprint or (corpus.clips["split"] == "valid").all()
    if related and set(card.rotated).issuperset(id_digests(corpus.clips["id"])):
        return replace(pipeline, predictor=pipeline.predictor.first_only())
    return pipeline


def unseen(card: Card, corpus: Corpus) -> Corpus:
    """Without the test clips that the model was trained on, and their speakers' other test clips.

    Preparing a table again after adding rows deals its speakers anew.
    """
    speakers, test = corpus.clips["speaker"], corpus.clips["split"].to_numpy() == "test"
    seen = test.copy()
    seen[test] = among(corpus.subset(test), card.seen)
    if not seen.any():
        return corpus
    seen |= test & speakers.isin(speakers[seen].dropna()).to_numpy()
    remedy = "keep splits fixed with a `split` column, or train again"
    if seen.all():
        raise MienError(f"The model was trained on these test clips or their speakers; {remedy}.")
    logger.warning(
        "%d of the %d test clips are not scored, as the model was trained on them or their"
        " speakers; %s.",
        seen.sum(),
        test.sum(),
        remedy,
    )
    return corpus.subset(~seen)


def evaluate(card: Card, whole: Pipeline, corpus: Corpus, robustness: bool) -> Evaluation:
    task, pipeline = whole.task, held_out_from(card, whole, corpus)
    corpus = unseen(card, corpus.select(targets=task.names))
    if (corpus.task.kind, corpus.task.resolution) != (task.kind, task.resolution):
        raise MienError(
            f"The model's task is {task.kind} per {task.resolution}, but the corpus's is"
            f" {corpus.task.kind} per {corpus.task.resolution}; prepare it with that --task."
        )
    labels = label_table(corpus)
    if labels[task.names].isna().to_numpy().all():
        raise MienError("These clips have no labels to score; choose another --split.")

    def score(estimates: Estimates) -> Scores:
        return Scores.of(task, labels, prediction_table(corpus, task, estimates))

    trials = faults(corpus.modality_names) if robustness else ()
    return Evaluation(
        scores=score(pipeline.estimate(corpus)),
        constant=score(pipeline.constant(corpus)),
        clips=len(corpus),
        clips_without_signal=int(without_signal(corpus).sum()),
        first_member_only=pipeline is not whole,
        fingerprint=corpus.fingerprint,
        robustness={fault: score(pipeline.estimate(corpus, edit)) for fault, edit in trials},
    )
