"""Select-Additive Learning on a CNN (Wang, Meghawat, Morency and Xing, 2017)."""

from collections.abc import Sequence

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from mien.errors import MienError
from mien.models.batch import Batch, Output
from mien.models.network import Network, Phase, Problem
from mien.models.parts import TemporalConvolution, mlp_head
from mien.models.settings import NeuralSettings, Size
from mien.nn import Ragged

MOST_SPEAKERS = 30_000
"""Each update passes over every speaker's weights, so time grows with speakers × clips."""


class SALCNNSettings(NeuralSettings):
    hidden_size: Size = 50
    selection_epochs: PositiveInt = 10
    selection_learning_rate: PositiveFloat = 0.02
    sparsity: NonNegativeFloat = 0.1
    """λ: by how much a speaker's mean must stand out in a feature for it to be selected."""
    noise: NonNegativeFloat = 1.0
    """σ: the spread of the noise on the selected features."""


class CNN(nn.Module):
    """Two convolutions over time, the maximum over the clip, and a dense layer: (B, d)."""

    def __init__(self, width: int, d: int) -> None:
        super().__init__()
        self.first = TemporalConvolution(width, d, kernel_size=3)
        self.second = TemporalConvolution(d, d, kernel_size=2)
        self.dense = nn.Linear(d, d)

    def forward(self, x: Tensor, steps: Ragged) -> Tensor:
        x = self.second(self.first(x, steps).tanh(), steps)
        return torch.tanh(self.dense(steps.max(x).tanh()))


class SALCNN(Network[SALCNNSettings]):
    """An encoder g and a head f, which is retrained with noise on what identifies a speaker."""

    Settings = SALCNNSettings

    def __init__(self, problem: Problem, settings: SALCNNSettings) -> None:
        if not problem.speakers:
            raise MienError(
                "sal-cnn learns from who speaks, but no training clip says; add a `speaker` column,"
                " or choose another model."
            )
        super().__init__(problem, settings)
        d, dropout = settings.hidden_size, settings.dropout
        width = len(problem.widths) * d
        self.encoders = nn.ModuleList(CNN(w, d) for w in problem.widths.values())
        self.f = nn.Sequential(nn.Dropout(dropout), mlp_head(problem, [width, d], dropout))
        self.identities = nn.Parameter(torch.zeros(problem.speakers, width))

    def g(self, batch: Batch) -> Tensor:
        """(B, M·d)."""
        pairs = zip(self.encoders, batch.inputs.values(), strict=True)
        return torch.cat([encoder(x, batch.steps) for encoder, x in pairs], -1)

    def h(self, speakers: Tensor) -> Tensor:
        """One layer on the one-hot speaker: (B, M·d), and zeros for a clip that names none."""
        return self.identities[speakers] * (speakers >= 0)[:, None]

    def forward(self, batch: Batch) -> Output:
        return Output(self.f(self.g(batch)))

    def select(self, batch: Batch) -> Output:
        """Fit h to the part of g that identity alone predicts."""
        assert batch.speakers is not None
        g, h = self.g(batch), self.h(batch.speakers)
        loss = 0.5 * (g - h).square() + self.settings.sparsity * h.abs()
        return Output(self.f(g), penalty=loss.sum(1).mean())

    def add(self, batch: Batch) -> Output:
        """Drown that part in noise. Validation clips come without speakers, and get none."""
        g = self.g(batch)
        if batch.speakers is not None:
            g = g + self.h(batch.speakers) * self.settings.noise * torch.randn_like(g)
        return Output(self.f(g))

    def phases(self) -> Sequence[Phase]:
        if self.problem.speakers > MOST_SPEAKERS:
            raise MienError(
                f"sal-cnn has weights for each speaker, so it trains on at most {MOST_SPEAKERS:,},"
                f" not {self.problem.speakers:,}; choose another model."
            )
        settings, f = self.settings, list(self.f.parameters())
        schedule = settings.epochs, settings.learning_rate
        selection = settings.selection_epochs, settings.selection_learning_rate
        return [
            Phase("cnn", [*self.encoders.parameters(), *f], self, *schedule),
            Phase("selection", [self.identities], self.select, *selection, supervised=False),
            Phase("addition", f, self.add, *schedule),
        ]
