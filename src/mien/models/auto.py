"""The default: HGMN's encoders and temporal gate, under a learned gate that reads reliability."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from mien.models.batch import Batch, Output
from mien.models.finetuning import FinetuneSettings, TunableEnsemble
from mien.models.hgmn import temporal_gate
from mien.models.network import Network, Problem
from mien.models.settings import Share, Size
from mien.nn import GRU, LSTM, Dropout, Linear, State, run_together
from mien.nn.trailing import trailing_means

WINDOWS = (4, 16, 64)
"""Steps of context for frame targets."""

_INITIAL_TRUST = 2.0


class AutoSettings(FinetuneSettings):
    hidden_size: Size = 48
    averaging: NonNegativeFloat = 2.0
    patience: PositiveInt = 8
    input_dropout: Share = 0.0
    modality_dropout: Share = 0.15
    """How often training hides a modality from a whole clip."""
    own_heads: NonNegativeFloat = 0.5
    """The weight of the loss on each modality's own prediction."""
    summaries: bool = True
    """Whether those predictions also see the features' statistics over time."""
    fused_share: float = 0.5


class Gate(nn.Module):
    """Each modality's weight at each step, from its state and its reliability."""

    def __init__(self, modalities: int, size: int) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.zeros(modalities, size))
        self.trust = nn.Parameter(torch.full((modalities,), _INITIAL_TRUST))
        self.bias = nn.Parameter(torch.zeros(modalities))

    def forward(self, h: Tensor, present: Tensor, reliability: Tensor) -> Tensor:
        """(N, M) from states (N, M, size). An absent modality's weight is exactly zero."""
        scores = (h * self.query).sum(-1) + self.trust * reliability + self.bias
        return scores.masked_fill(~present, -1e9).softmax(-1) * present


class Member(Network[AutoSettings]):
    """A prediction from the fused states, averaged with the modalities' own under the gate."""

    def __init__(self, problem: Problem, settings: AutoSettings, *, size: int, views: int) -> None:
        """`size` is a state's width, and `views` the number of statistics of each feature."""
        super().__init__(problem, settings)
        d, widths = settings.hidden_size, problem.widths.values()
        self.encoders = nn.ModuleList(LSTM(width, d, bidirectional=size > d) for width in widths)
        self.gate = Gate(len(widths), size)
        self.gru = GRU(size, d)
        self.head = problem.head(d + size)
        self.own_heads = nn.ModuleList(problem.head(size) for _ in widths)
        self.summary_heads = nn.ModuleList(
            nn.Sequential(
                Linear(views * width, d), nn.Tanh(), Dropout(settings.dropout), problem.head(d)
            )
            for width in (widths if settings.summaries else ())
        )
        self.input_dropout = Dropout(settings.input_dropout)
        self.dropout = Dropout(settings.dropout)

    def visible(self, batch: Batch) -> tuple[list[Tensor], Tensor]:
        """The inputs and their presence, less the modalities that training hides."""
        if self.training and self.settings.modality_dropout and len(batch.inputs) > 1:
            has = batch.steps.sum(batch.present.float()) > 0
            luck = torch.rand(has.shape, device=has.device)
            # A clip always keeps the luckiest of the modalities that it has.
            kept = (luck > self.settings.modality_dropout) | (luck == (luck * has).amax(1, True))
            batch = batch.hiding(batch.steps.repeat(~kept))
        return [self.input_dropout(x) for x in batch.inputs.values()], batch.present

    def combined(
        self, fused: Tensor, states: Sequence[Tensor], summaries: Sequence[Tensor], weights: Tensor
    ) -> Output:
        own = [head(self.dropout(h)) for head, h in zip(self.own_heads, states, strict=True)]
        if self.settings.summaries:
            own = [
                f + head(s) for f, head, s in zip(own, self.summary_heads, summaries, strict=True)
            ]
        gated = (torch.stack(own, dim=-1) * weights.unsqueeze(1)).sum(-1)
        share = self.settings.fused_share
        values = share * self.head(self.dropout(fused)) + (1 - share) * gated
        return Output(values, weights, side_values=[(self.settings.own_heads, f) for f in own])


class ClipMember(Member):
    def __init__(self, problem: Problem, settings: AutoSettings) -> None:
        super().__init__(problem, settings, size=2 * settings.hidden_size, views=2)

    def forward(self, batch: Batch) -> Output:
        steps, (inputs, present) = batch.steps, self.visible(batch)
        runs = run_together(list(self.encoders), inputs, steps)
        h = torch.stack([run.output for run in runs], dim=1)  # (N, M, 2d)
        weights = self.gate(h, present, batch.reliability)  # (N, M)
        z = (h * weights.unsqueeze(-1)).sum(1)  # (N, 2d)
        peaks = steps.max(temporal_gate(self.gru.run(z, steps).output, steps))  # (B, d)

        share = present / steps.repeat(steps.sum(present.to(z)).clamp(min=1))  # of a mean
        states = steps.sum(h * share.unsqueeze(-1)).unbind(1)  # M of (B, 2d)
        summaries = []
        for m, x in enumerate(inputs if self.settings.summaries else ()):
            mean, square = steps.sum(x * share[:, m, None]), steps.sum(x * x * share[:, m, None])
            summaries.append(torch.cat([mean, (square - mean * mean + 1e-2).sqrt()], dim=-1))
        totals = steps.sum(weights)
        clip_weights = totals / totals.sum(-1, keepdim=True).clamp(min=1e-9)  # (B, M)
        return self.combined(torch.cat([peaks, steps.mean(z)], -1), states, summaries, clip_weights)


class FrameMember(Member):
    """It looks only backwards, so that it can stream."""

    def __init__(self, problem: Problem, settings: AutoSettings) -> None:
        super().__init__(problem, settings, size=settings.hidden_size, views=len(WINDOWS))

    def forward(self, batch: Batch) -> Output:
        steps, (inputs, present) = batch.steps, self.visible(batch)
        names = [f"encoder{m}" for m in range(len(inputs))]
        runs = run_together(list(self.encoders), inputs, steps, list(map(batch.memory.get, names)))
        memory: dict[str, State] = {name: run.state for name, run in zip(names, runs, strict=True)}
        h = torch.stack([run.output for run in runs], dim=1)  # (N, M, d)
        weights = self.gate(h, present, batch.reliability)  # (N, M)
        z = (h * weights.unsqueeze(-1)).sum(1)  # (N, d)
        fusion = self.gru.run(z, steps, batch.memory.get("gru"))
        memory["gru"] = fusion.state

        summaries = []
        for m, x in enumerate(inputs if self.settings.summaries else ()):
            past = batch.memory.get(f"past{m}")
            means, memory[f"past{m}"] = trailing_means(x, present[:, m], steps, WINDOWS, past)
            summaries.append(means)
        output = self.combined(torch.cat([fusion.output, z], -1), h.unbind(1), summaries, weights)
        return replace(output, memory=memory)


class Auto(TunableEnsemble[AutoSettings]):
    Settings = AutoSettings
    supports = ("clip", "frame")

    def __init__(self, problem: Problem, settings: AutoSettings) -> None:
        member = FrameMember if problem.task.resolution == "frame" else ClipMember
        super().__init__(
            problem, settings, [member(problem, settings) for _ in range(settings.members)]
        )
