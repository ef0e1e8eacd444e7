"""Several networks that are trained apart, and whose outputs are averaged."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import torch
from pydantic import Field

from mien.models.batch import Batch, Output
from mien.models.network import Network, Predictor, Problem, listed
from mien.models.settings import NeuralSettings
from mien.nn import State


class EnsembleSettings(NeuralSettings):
    members: int = Field(5, ge=1, le=100)
    rotation: bool = True
    """Members after the first validate on other speakers, and learn from the validation split."""

    def sparing_validation(self) -> Self:
        return self.model_copy(update={"rotation": False})


E = TypeVar("E", bound=EnsembleSettings)


class Ensemble(Predictor[E]):
    def __init__(self, problem: Problem, settings: E, members: Sequence[Network[Any]]) -> None:
        super().__init__(problem, settings)
        self.members = listed(members)

    def first_only(self) -> "Ensemble[E]":
        """The one member that never learns from the corpus's validation split."""
        return Ensemble(self.problem, self.settings, [self.members[0]]).eval()

    def forward(self, batch: Batch) -> Output:
        outputs, memory = [], dict[str, State]()
        for number, member in enumerate(self.members):
            prefix = f"{number}."
            own = {
                k.removeprefix(prefix): v for k, v in batch.memory.items() if k.startswith(prefix)
            }
            outputs.append(output := member(replace(batch, memory=own) if own else batch))
            memory |= {prefix + name: state for name, state in output.memory.items()}
        values = torch.stack([output.values for output in outputs]).mean(0)
        weights = torch.stack([output.weights for output in outputs]).mean(0)
        return Output(values, weights, memory=memory)
