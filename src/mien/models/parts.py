"""What HGMN's baselines share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from mien.models.batch import Batch
from mien.models.experts import is_voice
from mien.models.network import Problem
from mien.models.settings import NeuralSettings, Size
from mien.nn import LSTM, Dropout, Linear, Ragged


class EncoderSettings(NeuralSettings):
    voice_hidden_size: Size | None = None
    """The size of the voice's encoder, where it is not `hidden_size`."""

    def size_of(self, modality: str) -> int:
        return (is_voice(modality) and self.voice_hidden_size) or self.hidden_size


def is_text(modality: str) -> bool:
    return modality.casefold() in ("text", "language", "words", "transcript")


def clip_presence(batch: Batch) -> Tensor:
    """How many steps of each clip have each modality: (B, M)."""
    return batch.steps.sum(batch.present.to(batch.reliability.dtype))


def clip_mean(batch: Batch, modality: str) -> Tensor:
    """A modality's mean over the steps that have it: (B, width), and zeros where none does."""
    count = clip_presence(batch)[:, list(batch.inputs).index(modality), None]
    return batch.steps.sum(batch.inputs[modality]) / count.clamp(min=1)


def relu_layers(sizes: Sequence[int], dropout: float = 0.0) -> nn.Sequential:
    """Linear, ReLU and dropout, from each of `sizes` to the next."""
    layers = [(Linear(*pair), nn.ReLU(inplace=True), Dropout(dropout)) for pair in pairwise(sizes)]
    return nn.Sequential(*(module for layer in layers for module in layer))


def mlp(sizes: Sequence[int], dropout: float = 0.0) -> nn.Sequential:
    """ReLU layers, and then a linear one."""
    return relu_layers(sizes[:-1], dropout).append(Linear(sizes[-2], sizes[-1]))


def mlp_head(problem: Problem, sizes: Sequence[int], dropout: float) -> nn.Sequential:
    """ReLU layers, and then the task's head."""
    return relu_layers(sizes, dropout).append(problem.head(sizes[-1]))


class StackedLinear(nn.Module):
    """S linear layers, each on rows of its own, in one product: (S, N, in) to (S, N, out)."""

    def __init__(self, count: int, in_features: int, out_features: int) -> None:
        super().__init__()
        bound = in_features**-0.5
        weight = torch.empty(count, in_features, out_features).uniform_(-bound, bound)
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros(count, 1, out_features))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


class TemporalConvolution(nn.Module):
    """A filter over each step and those just before it, which stops at the clip's start."""

    def __init__(self, in_features: int, out_features: int, kernel_size: int) -> None:
        super().__init__()
        self.out_features = out_features
        self.taps = Linear(in_features, kernel_size * out_features)  # the oldest first
        with torch.no_grad():
            self.taps.weight /= kernel_size**0.5

    def forward(self, x: Tensor, steps: Ragged) -> Tensor:
        y, *later = torch.split(self.taps(x), self.out_features, -1)
        for tap in later:
            y = steps.previous(y) + tap
        return y


class EmbeddingSettings(EncoderSettings):
    text_size: Size | None = None
    """The size of the text's embedding. By default half of `hidden_size`."""

    def embedding_size(self, modality: str) -> int:
        if is_text(modality):
            return self.text_size or -(-self.hidden_size // 2)
        return self.size_of(modality)


class Embedding(nn.Module):
    """TFN's and LMF's subnetworks, from one modality of a batch to (B, size).

    Text is an LSTM's last state through a linear layer. Any other modality is its mean through
    three ReLU layers.
    """

    def __init__(self, problem: Problem, modality: str, size: int, settings: EncoderSettings):
        super().__init__()
        width, hidden = problem.widths[modality], settings.size_of(modality)
        self.modality, self.dropout = modality, Dropout(settings.dropout)
        self.lstm = LSTM(width, hidden) if is_text(modality) else None
        self.layers = (
            mlp([hidden, size]) if self.lstm else relu_layers([width, hidden, hidden, size])
        )

    def forward(self, batch: Batch) -> Tensor:
        if self.lstm is None:
            x = clip_mean(batch, self.modality)
        else:
            x = batch.steps.last(self.lstm.run(batch.inputs[self.modality], batch.steps).output)
        z: Tensor = self.layers(self.dropout(x))
        return z
