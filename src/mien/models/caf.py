"""Conditional attention fusion (Chen and Jin, 2016)."""

from collections.abc import Sequence

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from mien.errors import unknown
from mien.models.batch import Batch, Output
from mien.models.experts import PAPER_FUSION, FusedExperts, FusionSettings, is_voice
from mien.models.network import Problem

PerTarget = NonNegativeFloat | dict[str, NonNegativeFloat]
"""One number, or a number by target with `*` for the rest."""

_INITIAL_TRUST = 2.0


class CAFSettings(FusionSettings):
    alpha: PerTarget = 0.04
    """The weight of the voice's reliability loss, or the first modality's if none is a voice."""
    beta: PerTarget = 0.02
    """The weight of every other modality's."""
    reliability_input: bool = True
    """Whether the gate is told each modality's reliability. The paper's features imply it."""


def reliability_loss(weights: Tensor, g: Tensor, strength: Tensor) -> Tensor:
    """Eq. 4 for each step and target, given λ (N, targets, M), g (N, M) and α, β (targets, M)."""
    return 0.5 * (strength * (g.unsqueeze(1) - weights) ** 2).sum(-1)


class ConditionalAttention(FusedExperts[CAFSettings]):
    Settings = CAFSettings
    presets = {
        "paper": {
            **PAPER_FUSION,
            "reliability_input": False,
            "alpha": {"arousal": 0.0, "*": 0.04},
            "beta": {"arousal": 0.0, "*": 0.02},
        }
    }
    strength: Tensor
    target_of_output: Tensor

    def __init__(self, problem: Problem, settings: CAFSettings) -> None:
        super().__init__(problem, settings)
        task, names = problem.task, list(problem.widths)
        conditions = self.state_width + sum(problem.widths.values())
        self.gate = nn.Linear(conditions, len(task.targets) * len(names), bias=False)
        nn.init.zeros_(self.gate.weight)  # Fine-tuning starts from the mean of the experts.
        self.trust = None
        if settings.reliability_input:
            self.trust = nn.Parameter(torch.full((len(task.targets), len(names)), _INITIAL_TRUST))

        voice = next(filter(is_voice, names), names[0])
        alpha, beta = _by_target(settings.alpha, task.names), _by_target(settings.beta, task.names)
        strength = torch.tensor([alpha if name == voice else beta for name in names]).T
        self.register_buffer("strength", strength, persistent=False)
        owners = torch.repeat_interleave(torch.tensor(task.widths))
        self.register_buffer("target_of_output", owners, persistent=False)

    def fuse(self, h: Sequence[Tensor], batch: Batch) -> Output:
        f = torch.stack(self.predictions(h), dim=-1)  # (N, width, M)
        scores = self.gate(torch.cat([*h, *batch.inputs.values()], dim=-1))
        scores = scores.unflatten(-1, (-1, len(h)))  # (N, targets, M)
        if self.trust is not None:
            scores = scores + self.trust * batch.reliability.unsqueeze(1)
        weights = scores.softmax(-1)  # eq. 3
        y = (weights[:, self.target_of_output] * f).sum(-1)  # eq. 2
        penalty = reliability_loss(weights, batch.reliability, self.strength).mean()  # eq. 5
        return Output(y, weights, penalty=penalty)


def _by_target(setting: PerTarget, targets: Sequence[str]) -> list[float]:
    if not isinstance(setting, dict):
        return [setting] * len(targets)
    folded = [name.casefold() for name in targets]
    if "*" not in setting and (odd := [name for name in setting if name.casefold() not in folded]):
        raise unknown("target", odd[0], targets)
    by_name = {name.casefold(): value for name, value in setting.items()}
    return [by_name.get(name, setting.get("*", 0.0)) for name in folded]
