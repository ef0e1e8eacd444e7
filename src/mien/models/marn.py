"""The Multi-attention Recurrent Network (Zadeh, Liang, Poria, Vij, Cambria and Morency, 2018)."""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from mien.models.batch import Batch, Output
from mien.models.network import Network, Problem
from mien.models.parts import StackedLinear, mlp, mlp_head
from mien.models.settings import NeuralSettings, Size
from mien.nn import Linear, fold


class MARNSettings(NeuralSettings):
    batch_size: PositiveInt = 64
    hidden_size: Size = 32
    attentions: int = Field(3, ge=1, le=64)


class MultiAttentionBlock(nn.Module):
    """From the states h of M modalities, (B, M·d), to their shared code z of the same size."""

    def __init__(self, modalities: int, d: int, attentions: int) -> None:
        super().__init__()
        self.modalities, self.d, self.attentions = modalities, d, attentions
        width = modalities * d
        self.attend = mlp([width, d, attentions * width])  # A
        self.reduce = StackedLinear(modalities, attentions * d, d)  # each C_m
        self.combine = mlp([width, d, width])  # G

    def forward(self, h: Tensor) -> Tensor:
        a = self.attend(h).unflatten(1, (self.attentions, -1)).softmax(-1)  # (B, K, M·d)
        attended = (a * h[:, None]).unflatten(2, (self.modalities, self.d))  # (B, K, M, d)
        s = self.reduce(attended.permute(2, 0, 1, 3).flatten(2)).relu()  # (M, B, d)
        z: Tensor = self.combine(s.transpose(0, 1).flatten(1))
        return z


class MARN(Network[MARNSettings]):
    """A hybrid LSTM per modality, whose gates also see the code z of the step before."""

    Settings = MARNSettings

    def __init__(self, problem: Problem, settings: MARNSettings) -> None:
        super().__init__(problem, settings)
        m, d = len(problem.widths), settings.hidden_size
        self.from_input = nn.ModuleList(Linear(w, 4 * d) for w in problem.widths.values())  # W, b
        self.from_state = nn.Parameter(torch.empty(m, d, 4 * d).uniform_(-(d**-0.5), d**-0.5))  # U
        self.from_code = nn.Linear(m * d, m * 4 * d, bias=False)  # V
        self.block = MultiAttentionBlock(m, d, settings.attentions)
        self.dropout = nn.Dropout(settings.dropout)
        self.head = mlp_head(problem, [2 * m * d, 2 * d], settings.dropout)

    def forward(self, batch: Batch) -> Output:
        m, d = len(batch.inputs), self.settings.hidden_size
        pairs = zip(self.from_input, batch.inputs.values(), strict=True)
        wx = torch.cat([w(x) for w, x in pairs], -1)  # (N, M·4d)
        h, _, z = fold(self._step, wx, [m * d] * 3, batch.steps)  # each (B, M·d)
        return Output(self.head(self.dropout(torch.cat([h, z], -1))))

    def _step(self, wx: Tensor, state: list[Tensor]) -> list[Tensor]:
        (h, c, z), d = state, self.settings.hidden_size
        uh = torch.bmm(h.unflatten(1, (-1, d)).transpose(0, 1), self.from_state).transpose(0, 1)
        gates = (wx + self.from_code(z)).unflatten(1, (-1, 4 * d)) + uh  # (B, M, 4d)
        i, f, g, o = gates.unflatten(2, (4, d)).transpose(1, 2).flatten(2).unbind(1)  # (B, M·d)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        return [h, c, self.block(h)]
