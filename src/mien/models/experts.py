"""What the fusion paper's systems share: a peephole LSTM that predicts from one input."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from mien.models.batch import Batch, Output
from mien.models.network import Network, Phase, Problem, listed
from mien.models.settings import UNREGULARISED, NeuralSettings, Share, Size
from mien.nn import PeepholeLSTM, run_together
from mien.nn.recurrent import side_by_side


class ExpertSettings(NeuralSettings):
    batch_size: PositiveInt = 16
    dropout: Share = 0.5
    learning_rate: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 2.0
    averaging: NonNegativeFloat = 1.0
    speaker_noise: NonNegativeFloat = 0.4
    layers: int = Field(1, ge=1, le=8)
    voice_hidden_size: Size | None = None
    """The size of the voice's LSTM, where it is not `hidden_size`."""


class FusionSettings(ExpertSettings):
    fusion_epochs: PositiveInt | None = None
    """Epochs of fine-tuning the fused network. By default as many as `epochs`."""
    fusion_learning_rate: PositiveFloat = 1e-3


# Section 4.2. The decay, like the optimiser, dropout and window, is ours.
PAPER: Mapping[str, Any] = {
    **UNREGULARISED,
    "scaling": "minmax",
    "pool": 1,
    "loss": "mse",
    "layers": 2,
    "hidden_size": 120,
    "voice_hidden_size": 100,
    "batch_size": 256,
    "learning_rate": 0.01,
    "decay": 0.98,
    "dropout": 0.2,
    "epochs": 100,
    "patience": 100,
}
PAPER_FUSION: Mapping[str, Any] = {**PAPER, "fusion_epochs": 10, "fusion_learning_rate": 0.001}


def is_voice(modality: str) -> bool:
    return modality.casefold() in ("voice", "audio")


def per_label(problem: Problem, batch: Batch, rows: Tensor) -> Tensor:
    """Predictions for each step as they are, or their mean over time for a clip's label."""
    return rows if problem.task.resolution == "frame" else batch.steps.mean(rows)


class Expert(nn.Module):
    """Eq. 1, and a head on its last layer."""

    def __init__(
        self, problem: Problem, modalities: Sequence[str], settings: ExpertSettings
    ) -> None:
        super().__init__()
        self.problem, self.modalities = problem, modalities
        width = sum(problem.widths[name] for name in modalities)
        size = (
            all(map(is_voice, modalities)) and settings.voice_hidden_size
        ) or settings.hidden_size
        self.lstm = PeepholeLSTM(width, size, settings.layers, dropout=settings.dropout)
        self.head = nn.Sequential(nn.Dropout(settings.dropout), problem.head(size))

    def forward(self, batch: Batch) -> Output:
        x = side_by_side([batch.inputs[name] for name in self.modalities])
        run = self.lstm.run(x, batch.steps, batch.memory.get("lstm"))
        values = per_label(self.problem, batch, self.head(run.output))
        return Output(values, memory={"lstm": run.state})


F = TypeVar("F", bound=FusionSettings)


class FusedExperts(Network[F]):
    """An expert per modality, each trained alone, and then all fine-tuned under `fuse`."""

    Settings: ClassVar[type[FusionSettings]] = FusionSettings
    presets = {"paper": PAPER_FUSION}
    supports = ("clip", "frame")

    def __init__(self, problem: Problem, settings: F) -> None:
        super().__init__(problem, settings)
        self.experts = listed(Expert(problem, [name], settings) for name in problem.widths)
        self.state_width = sum(expert.lstm.hidden_size for expert in self.experts)

    def fuse(self, h: Sequence[Tensor], batch: Batch) -> Output:
        """Each step's prediction, from each modality's last hidden layer (N, size)."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Output:
        layers = [expert.lstm for expert in self.experts]
        states = [batch.memory.get(name) for name in batch.inputs]
        runs = run_together(layers, list(batch.inputs.values()), batch.steps, states)
        fused = self.fuse([run.output for run in runs], batch)
        values = per_label(self.problem, batch, fused.values)
        weights = None if fused.weights is None else per_label(self.problem, batch, fused.weights)
        memory = {name: run.state for name, run in zip(batch.inputs, runs, strict=True)}
        return replace(fused, values=values, weights=weights, memory=memory)

    def predictions(self, h: Sequence[Tensor]) -> list[Tensor]:
        """Each expert's own prediction for each step."""
        return [expert.head(state) for expert, state in zip(self.experts, h, strict=True)]

    def phases(self) -> Sequence[Phase]:
        settings = self.settings
        alone = [
            Phase(name, list(expert.parameters()), expert, settings.epochs, settings.learning_rate)
            for name, expert in zip(self.problem.widths, self.experts, strict=True)
        ]
        epochs = settings.fusion_epochs or settings.epochs
        fused = Phase(
            "fusion", list(self.parameters()), self, epochs, settings.fusion_learning_rate
        )
        return [*alone, fused]
