"""The trained model."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import pandas as pd
import safetensors.numpy
import safetensors.torch

from mien.corpus import Corpus, Task
from mien.errors import MienError
from mien.features.broken import report
from mien.files import PathLike, replacing_folder
from mien.inference.card import Card
from mien.inference.compatibility import as_in_training
from mien.inference.recordings import Options, read_material
from mien.inference.scoring import Evaluation, Scores
from mien.inference.tables import label_table, prediction_table
from mien.ingest.recordings import Paths
from mien.manifests import checksum
from mien.models.registry import find_model, settings_for
from mien.training.devices import checked_device
from mien.training.pipeline import Pipeline, without_signal
from mien.training.preprocessing import Preprocessing

logger = logging.getLogger(__name__)

_WEIGHTS = "weights.safetensors"
_PREPROCESSING = "preprocessing.safetensors"


@dataclass(frozen=True, repr=False)
class Model:
    """Any trained model, from `mien.train` or `mien.load`."""

    card: Card
    pipeline: Pipeline

    def __repr__(self) -> str:
        modalities, targets = list(self.card.layouts), self.task.names
        return f"Model({self.card.model!r}, {modalities=}, {targets=})"

    @property
    def task(self) -> Task:
        return self.pipeline.task

    def predict(
        self, material: Corpus | Paths, *, skip_broken: bool = False, **options: Unpack[Options]
    ) -> pd.DataFrame:
        """One row per clip or frame: `id`, `time`, each target, probabilities and the gate.

        `material` is a corpus, a table, or recordings, whose features are made as in training.
        Where a long recording is cut into utterances, the rows also have `start` and `end`.
        `Options` lists what else may be given for a table or recordings.
        """
        if not isinstance(material, Corpus):
            new = read_material(self.card, material, **options)
            report(new.faults, skip=skip_broken)
            return new.with_times(self.predict(new.corpus))
        corpus = as_in_training(material, self.card)
        if blank := without_signal(corpus).sum():
            logger.warning(
                "%d of %d clips have no modality, and get the prior.", blank, len(corpus)
            )
        return prediction_table(corpus, self.task, self.pipeline.estimate(corpus))

    def evaluate(self, corpus: Corpus) -> Evaluation:
        """Score all of `corpus`, such as `corpus.split("test")`, beside the constant baseline."""
        corpus = as_in_training(corpus, self.card).select(targets=self.task.names)
        if (corpus.task.kind, corpus.task.resolution) != (self.task.kind, self.task.resolution):
            raise MienError(
                f"The model's task is {self.task.kind} per {self.task.resolution}, but the corpus's"
                f" is {corpus.task.kind} per {corpus.task.resolution}; prepare it with that --task."
            )
        labels = label_table(corpus)
        if labels[self.task.names].isna().to_numpy().all():
            raise MienError("These clips have no labels to score; choose another --split.")
        scores, constant = (
            Scores.of(self.task, labels, prediction_table(corpus, self.task, estimates))
            for estimates in (self.pipeline.estimate(corpus), self.pipeline.constant(corpus))
        )
        blank = int(without_signal(corpus).sum())
        return Evaluation(scores, constant, len(corpus), blank, corpus.fingerprint)

    def save(self, path: PathLike) -> None:
        """Write a folder of JSON and safetensors, whole or not at all."""
        weights = self.pipeline.predictor.state_dict()
        contents = {
            _WEIGHTS: safetensors.torch.save(
                {n: w.clone().contiguous() for n, w in weights.items()}
            ),
            _PREPROCESSING: safetensors.numpy.save(self.pipeline.preprocessing.arrays()),
        }
        with replacing_folder(Path(path), Card.file_name()) as folder:
            for name, content in contents.items():
                (folder / name).write_bytes(content)
            checksums = {name: checksum(folder / name) for name in contents}
            self.card.model_copy(update={"checksums": checksums}).write(folder)


def load(path: PathLike, *, device: str = "cpu") -> Model:
    """Open the folder that `mien train` or `Model.save` wrote. Nothing in it is executed."""
    folder = Path(path)
    card = Card.read(folder)
    card.verify(folder)
    settings = settings_for(card.model, changes=card.settings)
    predictor = find_model(card.model)(card.problem, settings)
    try:
        predictor.load_state_dict(safetensors.torch.load_file(folder / _WEIGHTS))
        arrays = safetensors.numpy.load((folder / _PREPROCESSING).read_bytes())
        fitted = Preprocessing.from_arrays(
            arrays, list(card.layouts), settings.scaling, card.timing
        )
    except (RuntimeError, KeyError) as error:
        raise Card.damaged(folder / Card.file_name()) from error
    return Model(card, Pipeline(fitted, predictor.to(checked_device(device)).eval(), device))
