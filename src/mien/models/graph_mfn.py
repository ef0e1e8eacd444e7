"""Graph-MFN (Zadeh, Liang, Poria, Cambria and Morency, 2018)."""

from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor, nn

from mien.errors import MienError
from mien.models.mfn import MemoryFusion, MemorySettings
from mien.models.network import Problem
from mien.models.parts import mlp, relu_layers
from mien.models.settings import Size
from mien.nn import Ragged, Run

MOST_MODALITIES = 5
"""Edges triple with each modality: 19 for three, 211 for five."""


class GraphMFNSettings(MemorySettings):
    vertex_size: Size = 32
    """The size of each vertex of several modalities, and of the output vertex."""
    graph_size: Size = 32
    """The hidden layer of each MLP in the graph."""


def parents_of_vertices(modalities: int) -> list[list[int]]:
    """The parents of each vertex after the single ones, where subsets are numbered small first.

    A subset's parents are its proper subsets. The output vertex comes last, and has them all.

    >>> parents_of_vertices(3)
    [[0, 1], [0, 2], [1, 2], [0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 4, 5, 6]]
    """
    every = range(modalities)
    subsets = [set(members) for size in every for members in combinations(every, size + 1)]
    inner = [
        [i for i, part in enumerate(subsets) if part < whole] for whole in subsets[modalities:]
    ]
    return [*inner, list(range(len(subsets)))]


class DynamicFusionGraph(nn.Module):
    """From the single vertices, each (N, d_m), to the output vertex (N, vertex_size)."""

    def __init__(self, singles: list[int], vertex_size: int, hidden_size: int) -> None:
        super().__init__()
        self.parents = parents_of_vertices(len(singles))
        sizes = singles + [vertex_size] * len(self.parents)
        edges = sum(map(len, self.parents))
        self.efficacies = mlp([sum(singles), hidden_size, vertex_size, edges])
        self.networks = nn.ModuleList(
            mlp([sum(sizes[i] for i in parents), hidden_size, vertex_size])
            for parents in self.parents
        )

    def forward(self, singles: list[Tensor]) -> Tensor:
        alpha = iter(self.efficacies(torch.cat(singles, -1)).sigmoid().split(1, -1))  # by edge
        vertices = list(singles)
        for network, parents in zip(self.networks, self.parents, strict=True):
            vertices.append(network(torch.cat([next(alpha) * vertices[i] for i in parents], -1)))
        return vertices[-1]


class GraphMFN(MemoryFusion[GraphMFNSettings]):
    """MFN with a dynamic fusion graph in place of its attention."""

    Settings = GraphMFNSettings

    def __init__(self, problem: Problem, settings: GraphMFNSettings) -> None:
        if len(problem.widths) > MOST_MODALITIES:
            raise MienError(
                f"graph-mfn has a vertex for each subset of modalities, so it takes at most"
                f" {MOST_MODALITIES}, not {len(problem.widths)}; choose some with --modalities, or"
                " use mfn."
            )
        super().__init__(problem, settings, settings.vertex_size)
        sizes = list(map(settings.size_of, problem.widths))
        self.singles = nn.ModuleList(relu_layers([2 * d, d]) for d in sizes)
        self.graph = DynamicFusionGraph(sizes, settings.vertex_size, settings.graph_size)

    def fuse(self, runs: Sequence[Run], steps: Ragged) -> Tensor:
        h = [torch.cat([steps.previous(run.output), run.output], -1) for run in runs]  # (N, 2d_m)
        top: Tensor = self.graph([single(h_m) for single, h_m in zip(self.singles, h, strict=True)])
        return top
