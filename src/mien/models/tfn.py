"""The Tensor Fusion Network (Zadeh, Chen, Poria, Cambria and Morency, 2017)."""

import math

from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import pad

from mien.errors import MienError
from mien.models.batch import Batch, Output
from mien.models.network import Network, Problem
from mien.models.parts import Embedding, EmbeddingSettings, mlp_head
from mien.models.settings import Size
from mien.nn import Dropout


class TFNSettings(EmbeddingSettings):
    fusion_size: Size = 32
    """The size of the two layers that read the tensor."""
    tensor_size: int = Field(10_000, ge=2, le=2**20)
    """The most entries that the tensor may have. The widest embeddings are narrowed to fit."""


def entries(sizes: list[int]) -> int:
    return math.prod(size + 1 for size in sizes)


def narrowed(sizes: list[int], most: int) -> list[int]:
    """`sizes`, under the highest ceiling at which their tensor has at most `most` entries."""
    for ceiling in range(max(sizes), 0, -1):
        if entries(fitting := [min(size, ceiling) for size in sizes]) <= most:
            return fitting
    raise MienError(
        f"tfn's tensor over {len(sizes)} modalities cannot fit tensor_size={most}; choose fewer"
        " with --modalities, or use lmf."
    )


def outer_product(embeddings: list[Tensor]) -> Tensor:
    """[1; z_1] ⊗ … ⊗ [1; z_M] for each clip, flattened."""
    tensor, *others = (pad(z, (1, 0), value=1) for z in embeddings)
    for z in others:
        tensor = (tensor[:, :, None] @ z[:, None, :]).flatten(1)
    return tensor


class TFN(Network[TFNSettings]):
    Settings = TFNSettings

    def __init__(self, problem: Problem, settings: TFNSettings) -> None:
        super().__init__(problem, settings)
        sizes = narrowed(list(map(settings.embedding_size, problem.widths)), settings.tensor_size)
        self.embeddings = nn.ModuleList(
            Embedding(problem, name, size, settings)
            for name, size in zip(problem.widths, sizes, strict=True)
        )
        self.dropout = Dropout(settings.dropout)
        d = settings.fusion_size
        self.head = mlp_head(problem, [entries(sizes), d, d], dropout=0)

    def forward(self, batch: Batch) -> Output:
        z = [embed(batch) for embed in self.embeddings]  # each (B, d_m)
        tensor = outer_product(z)  # (B, Π(d_m + 1))
        return Output(self.head(self.dropout(tensor)))
