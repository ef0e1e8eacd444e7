"""The early-fusion LSTM."""

from pydantic import Field
from torch import nn

from mien.models.batch import Batch, Output
from mien.models.network import Network, Problem
from mien.models.parts import mlp_head
from mien.models.settings import NeuralSettings
from mien.nn import LSTM
from mien.nn.recurrent import side_by_side


class EFLSTMSettings(NeuralSettings):
    layers: int = Field(1, ge=1, le=8)


class EFLSTM(Network[EFLSTMSettings]):
    """One LSTM over the concatenated modalities, and an MLP on its last state."""

    Settings = EFLSTMSettings

    def __init__(self, problem: Problem, settings: EFLSTMSettings) -> None:
        super().__init__(problem, settings)
        d, dropout = settings.hidden_size, settings.dropout
        self.lstm = LSTM(sum(problem.widths.values()), d, settings.layers, dropout=dropout)
        self.dropout = nn.Dropout(dropout)
        self.head = mlp_head(problem, [d, d], dropout)

    def forward(self, batch: Batch) -> Output:
        x = side_by_side(list(batch.inputs.values()))  # (N, all widths)
        h = batch.steps.last(self.lstm.run(x, batch.steps).output)  # (B, d)
        return Output(self.head(self.dropout(h)))
