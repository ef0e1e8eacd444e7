"""Model-level fusion (the fusion paper's figure 1b)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mien.models.batch import Batch, Output
from mien.models.experts import FusedExperts, FusionSettings
from mien.models.network import Problem


class ModelLevelFusion(FusedExperts[FusionSettings]):
    """A hidden layer and a head over the concatenated states of the modalities' LSTMs."""

    def __init__(self, problem: Problem, settings: FusionSettings) -> None:
        super().__init__(problem, settings)
        self.joint = nn.Sequential(
            nn.Dropout(settings.dropout),
            nn.Linear(self.state_width, settings.hidden_size),
            nn.Tanh(),
            problem.head(settings.hidden_size),
        )

    def fuse(self, h: Sequence[Tensor], batch: Batch) -> Output:  # noqa: ARG002
        return Output(self.joint(torch.cat(list(h), dim=-1)))
