"""Late fusion (the fusion paper's figure 1c)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mien.models.batch import Batch, Output
from mien.models.experts import FusedExperts, FusionSettings
from mien.models.network import Problem


class LateFusion(FusedExperts[FusionSettings]):
    """A linear mix of the modalities' predictions, with weights that are the same at all times."""

    def __init__(self, problem: Problem, settings: FusionSettings) -> None:
        super().__init__(problem, settings)
        modalities, width = len(problem.widths), problem.task.width
        self.mix = nn.Parameter(torch.full((width, modalities), 1 / modalities))
        self.bias = nn.Parameter(torch.zeros(width))

    def fuse(self, h: Sequence[Tensor], batch: Batch) -> Output:  # noqa: ARG002
        f = torch.stack(self.predictions(h), dim=-1)  # (N, width, M)
        return Output((f * self.mix).sum(-1) + self.bias)
