"""The Memory Fusion Network (Zadeh, Liang, Mazumder, Poria, Cambria and Morency, 2018)."""

from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor

from mien.models.batch import Batch, Output
from mien.models.network import Network, Problem, listed
from mien.models.parts import EncoderSettings, mlp, mlp_head
from mien.models.settings import Size
from mien.nn import LSTM, GatedMemory, Ragged, Run, run_together


class MemorySettings(EncoderSettings):
    hidden_size: Size = 32
    memory_size: Size = 64
    proposal_size: Size = 32
    """The hidden layer of û's MLP, as the next three are of γ1's, γ2's and the head's."""
    retain_size: Size = 32
    update_size: Size = 32
    head_size: Size = 64


class MFNSettings(MemorySettings):
    attention_size: Size = 32


M = TypeVar("M", bound=MemorySettings)


class MemoryFusion(Network[M]):
    """An LSTM per modality, and a memory of the `width` features that `fuse` finds across them.

    The LSTMs never see the memory, so all but its gates is worked out for every step at once.
    """

    def __init__(self, problem: Problem, settings: M, width: int) -> None:
        super().__init__(problem, settings)
        sizes, u = list(map(settings.size_of, problem.widths)), settings.memory_size
        dropout = settings.dropout
        self.lstms = listed(map(LSTM, problem.widths.values(), sizes))
        self.proposal = mlp([width, settings.proposal_size, u], dropout)
        self.memory = GatedMemory(width, u, settings.retain_size, settings.update_size, dropout)
        self.head = mlp_head(problem, [sum(sizes) + u, settings.head_size], dropout)

    def fuse(self, runs: Sequence[Run], steps: Ragged) -> Tensor:
        """What passes between the modalities at each step: (N, width)."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Output:
        steps = batch.steps
        runs = run_together(self.lstms, list(batch.inputs.values()), steps)
        c_hat = self.fuse(runs, steps)  # (N, width)
        u_hat = self.proposal(c_hat).tanh()  # (N, memory)
        u = self.memory(c_hat, u_hat, steps)  # (B, memory)
        h = [steps.last(run.output) for run in runs]  # each (B, d_m)
        return Output(self.head(torch.cat([*h, u], -1)))


class MFN(MemoryFusion[MFNSettings]):
    Settings = MFNSettings

    def __init__(self, problem: Problem, settings: MFNSettings) -> None:
        width = 2 * sum(map(settings.size_of, problem.widths))
        super().__init__(problem, settings, width)
        self.attention = mlp([width, settings.attention_size, width], settings.dropout)

    def fuse(self, runs: Sequence[Run], steps: Ragged) -> Tensor:
        """The delta-memory attention network."""
        c = torch.cat([run.cells for run in runs], -1)  # (N, Σd_m)
        c_star = torch.cat([steps.previous(c), c], -1)
        a: Tensor = self.attention(c_star).softmax(-1)
        return a * c_star
