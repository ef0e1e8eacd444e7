"""Low-rank Multimodal Fusion (Liu, Shen, Lakshminarasimhan, Liang, Zadeh and Morency, 2018)."""

from functools import reduce

import torch
from pydantic import Field
from torch import nn

from mien.models.batch import Batch, Output
from mien.models.network import Network, Problem
from mien.models.parts import Embedding, EmbeddingSettings


class LMFSettings(EmbeddingSettings):
    rank: int = Field(4, ge=1, le=256)


class LMF(Network[LMFSettings]):
    """A linear head on TFN's tensor, whose weights are a sum of `rank` outer products."""

    Settings = LMFSettings

    def __init__(self, problem: Problem, settings: LMFSettings) -> None:
        super().__init__(problem, settings)
        rank, width = settings.rank, problem.task.width
        sizes = {name: settings.embedding_size(name) for name in problem.widths}
        self.embeddings = nn.ModuleList(Embedding(problem, *m, settings) for m in sizes.items())
        # A bias is the row of W_m that meets the 1 of [1; z_m]. Factors start near one, since a
        # product of many small ones would vanish, and the output starts near zero.
        factors = [nn.Linear(size, rank * width) for size in sizes.values()]
        for factor in factors:
            nn.init.ones_(factor.bias)
        self.factors = nn.ModuleList(factors)
        self.rank_weights = nn.Parameter(torch.full((rank,), 1 / rank))
        self.bias = nn.Parameter(torch.full((width,), -1.0))

    def forward(self, batch: Batch) -> Output:
        z = [embed(batch) for embed in self.embeddings]  # each (B, d_m)
        projected = [factor(z_m) for factor, z_m in zip(self.factors, z, strict=True)]
        terms = reduce(torch.mul, projected).unflatten(1, (-1, self.settings.rank))  # (B, out, r)
        return Output(terms @ self.rank_weights + self.bias)
