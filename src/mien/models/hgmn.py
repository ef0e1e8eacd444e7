"""The Hierarchical-gate Multimodal Network (Liu, Wu, Xu, Zhang, Li and Zhou, 2019)."""

import torch
from torch import Tensor, nn

from mien.models.batch import Batch, Output
from mien.models.network import Network, Problem, listed
from mien.models.settings import UNREGULARISED, NeuralSettings
from mien.nn import GRU, LSTM, Ragged, modality_gate, run_together


class HGMNSettings(NeuralSettings):
    modality_gate: bool = True
    """Without it, the modalities are averaged."""
    temporal_gate: bool = True
    """Without it, the GRU's states are pooled as they are."""


def temporal_gate(z_gru: Tensor, steps: Ragged) -> Tensor:
    """Weigh each channel of (N, d) by its softmax over the clip's time."""
    return z_gru * steps.softmax(z_gru)  # eq. 7 and 8


class HGMN(Network[HGMNSettings]):
    Settings = HGMNSettings
    # The paper prints no setting, so its preset only takes away what it does not mention.
    presets = {"paper": UNREGULARISED}

    def __init__(self, problem: Problem, settings: HGMNSettings) -> None:
        super().__init__(problem, settings)
        d = settings.hidden_size
        self.encoders = listed(LSTM(n, d, bidirectional=True) for n in problem.widths.values())
        self.gru = GRU(2 * d, d)
        self.dense = nn.Linear(2 * d, 2 * d)
        self.head = problem.head(3 * d)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, batch: Batch) -> Output:
        steps = batch.steps
        runs = run_together(self.encoders, list(batch.inputs.values()), steps)  # eq. 1 and 2
        h = [run.output for run in runs]  # M of (N, 2d)
        gated = self.settings.modality_gate
        z, s = modality_gate(h) if gated else (torch.stack(h).mean(0), None)  # eq. 3 to 5

        z_gru = self.gru.run(z, steps).output  # eq. 6: (N, d)
        m = temporal_gate(z_gru, steps) if self.settings.temporal_gate else z_gru

        d_tg = steps.max(m)  # eq. 9: (B, d)
        d_mg = torch.tanh(self.dense(steps.mean(z)))  # eq. 10: (B, 2d)
        d = torch.cat([d_tg, d_mg], dim=-1)  # eq. 11
        values = self.head(self.dropout(d))  # eq. 12, whose softmax is the task's
        return Output(values, weights=None if s is None else steps.mean(s))
