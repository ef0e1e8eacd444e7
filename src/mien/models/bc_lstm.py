"""The contextual BiLSTM (Poria, Cambria, Hazarika, Majumder, Zadeh and Morency, 2017)."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from mien.models.batch import Batch, Output
from mien.models.network import Network, Phase, Problem, listed
from mien.models.parts import clip_mean
from mien.models.settings import NeuralSettings, Share, Size
from mien.nn import LSTM, Dropout, Ragged


class BCLSTMSettings(NeuralSettings):
    hidden_size: Size = 32
    input_dropout: Share = 0.4


class ContextualLSTM(nn.Module):
    """A BiLSTM and a dense layer, which make (rows, d) features, and a head for them."""

    def __init__(
        self, problem: Problem, width: int, activation: nn.Module, settings: BCLSTMSettings
    ) -> None:
        super().__init__()
        d = settings.hidden_size
        self.input_dropout = Dropout(settings.input_dropout)
        self.lstm = LSTM(width, d, bidirectional=True)
        self.dense = nn.Sequential(Dropout(settings.dropout), nn.Linear(2 * d, d), activation)
        self.head = nn.Sequential(Dropout(settings.dropout), problem.head(d))

    def forward(self, rows: Tensor, sequences: Ragged) -> Tensor:
        features: Tensor = self.dense(self.lstm.run(self.input_dropout(rows), sequences).output)
        return features


class BCLSTM(Network[BCLSTMSettings]):
    """A contextual LSTM per modality, each trained alone, and then one over their features.

    A sequence is the clips of a group, each as its mean. Where no training clips share a group,
    it is the steps of a clip instead.
    """

    Settings = BCLSTMSettings
    context = "group"

    def __init__(self, problem: Problem, settings: BCLSTMSettings) -> None:
        super().__init__(problem, settings)
        self.unimodal = listed(
            ContextualLSTM(problem, width, nn.Tanh(), settings) for width in problem.widths.values()
        )
        width = len(problem.widths) * settings.hidden_size
        self.multimodal = ContextualLSTM(problem, width, nn.ReLU(), settings)

    def forward(self, batch: Batch) -> Output:
        sequences = self._sequences(batch)
        pairs = zip(self.unimodal, batch.inputs, strict=True)
        z = torch.cat([level(self._rows(batch, name), sequences) for level, name in pairs], -1)
        return self._predict(self.multimodal, z, batch)  # z is (rows, M·d)

    def phases(self) -> Sequence[Phase]:
        schedule = self.settings.epochs, self.settings.learning_rate
        alone = [
            Phase(name, list(level.parameters()), partial(self._alone, level, name), *schedule)
            for level, name in zip(self.unimodal, self.problem.widths, strict=True)
        ]
        return [*alone, Phase("fusion", list(self.multimodal.parameters()), self, *schedule)]

    def _alone(self, level: ContextualLSTM, modality: str, batch: Batch) -> Output:
        return self._predict(level, self._rows(batch, modality), batch)

    def _predict(self, level: ContextualLSTM, rows: Tensor, batch: Batch) -> Output:
        features = level(rows, self._sequences(batch))
        return Output(level.head(features if self.problem.grouped else batch.steps.mean(features)))

    def _rows(self, batch: Batch, modality: str) -> Tensor:
        return clip_mean(batch, modality) if self.problem.grouped else batch.inputs[modality]

    def _sequences(self, batch: Batch) -> Ragged:
        if not self.problem.grouped:
            return batch.steps
        return batch.groups or Ragged([1] * len(batch.steps), batch.steps.device)
