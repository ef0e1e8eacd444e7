"""Support vector machines with a Gaussian kernel, on each clip's mean features.

scikit-learn fits them. What they learn is kept in buffers, so prediction needs only torch.
"""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn.functional import one_hot, pad

from mien.corpus.task import Kind
from mien.models.batch import Batch, Output
from mien.models.network import DirectFit, Labelled, Problem
from mien.models.parts import clip_mean
from mien.models.settings import Settings

logger = logging.getLogger(__name__)

# Where validation cannot tell candidates apart, the first stands.
COSTS = (1.0, 0.1, 0.3, 3.0, 10.0)
_SLOPES = (1.0, *(1.1**power for power in range(-30, 36)))


class SVMSettings(Settings):
    cost: PositiveFloat | None = None
    """C. By default, for each target, the one of `COSTS` that validates best."""
    max_clips: int = Field(8000, ge=2, le=32_000)
    """Of more training clips, a random sample this large is used: memory grows with its square."""


class SVM(DirectFit[SVMSettings]):
    """An SVR for each rating, and an SVC for each label or class against the rest."""

    Settings = SVMSettings
    centre: Tensor
    gain: Tensor
    support: Tensor  # (vectors, features)
    dual: Tensor  # (vectors, task width)
    intercept: Tensor

    def __init__(self, problem: Problem, settings: SVMSettings) -> None:
        super().__init__(problem, settings)
        features, width = sum(problem.widths.values()), problem.task.width
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("gain", torch.ones(features))
        self.register_buffer("support", torch.zeros(1, features))
        self.register_buffer("dual", torch.zeros(1, width))
        self.register_buffer("intercept", torch.zeros(width))
        self.register_load_state_dict_pre_hook(_make_room)  # type: ignore[no-untyped-call]

    def forward(self, batch: Batch) -> Output:
        x = (_means(batch) - self.centre) * self.gain  # (B, features)
        return Output(gaussian_kernel(x, self.support) @ self.dual + self.intercept)

    def fit(self, training: Labelled, validation: Labelled) -> None:
        (x, y), (held_x, held_y) = _gathered(training), _gathered(validation)
        spread = x.std(0, correction=0)
        self.centre.copy_(centre := x.mean(0))
        self.gain.copy_(gain := torch.where(spread > 1e-6, 1 / spread, 0))
        x, held_x = (x - centre) * gain, (held_x - centre) * gain
        if len(x) > self.settings.max_clips:
            logger.warning(
                "svm learns from %d of the %d training clips; raise max_clips to use more.",
                self.settings.max_clips,
                len(x),
            )
            # Clips with more labels go first, so that a sparsely labelled target keeps its own.
            sample = (torch.rand(len(x)) + y.isnan().sum(1)).argsort()[: self.settings.max_clips]
            x, y = x[sample], y[sample]
        gram, held_gram = gaussian_kernel(x, x), gaussian_kernel(held_x, x)
        best = [
            min(self._candidates(gram, labels, width, held_gram, held), key=lambda found: found[0])
            for labels, width, held in zip(y.T, self.problem.task.widths, held_y.T, strict=True)
        ]
        weights = torch.cat([weights for _, weights in best], 1)  # (clips + 1, task width)
        used = weights[:-1].any(1)
        used[0] = True  # no buffer may be empty
        self.support, self.dual = x[used].to(self.support), weights[:-1][used].to(self.dual)
        self.intercept.copy_(weights[-1])

    def _candidates(
        self, gram: Tensor, labels: Tensor, width: int, held_gram: Tensor, held_labels: Tensor
    ) -> Iterator[tuple[float, Tensor]]:
        """For each C, one target's validation error, and its dual weights above its intercepts."""
        kind, known, held = self.problem.task.kind, ~labels.isnan(), ~held_labels.isnan()
        gram, labels = gram if known.all() else gram[known][:, known], labels[known]
        columns = one_hot(labels.long(), width).T if kind == "classes" else labels[None]
        for cost in [self.settings.cost] if self.settings.cost else COSTS:
            weights = gram.new_zeros(len(known) + 1, width)
            machines = [_machine(kind, gram, column, cost) for column in columns]
            weights[pad(known, (0, 1), value=True)] = torch.stack(machines, 1)
            values = held_gram[held] @ weights[:-1] + weights[-1]
            if kind == "regression":
                yield float((values[:, 0] - held_labels[held]).abs().sum()), weights
            else:
                error, slope = calibrate(values, held_labels[held].long())
                yield error, slope * weights


def gaussian_kernel(a: Tensor, b: Tensor) -> Tensor:
    """exp(−‖a − b‖² / features), between each row of `a` and each of `b`."""
    closeness = (a @ b.T).mul_(2).sub_(a.square().sum(1)[:, None]).sub_(b.square().sum(1))
    return closeness.div_(a.shape[1]).exp_()


def calibrate(margins: Tensor, classes: Tensor) -> tuple[float, float]:
    """The least log loss on held-out margins (clips, width), and the slope that makes it.

    This is Platt's scaling without an intercept, so it changes no decision. As he does, it softens
    the labels, so that a few clips that are all right do not make it certain.
    """
    logits = pad(margins, (1, 0)) if margins.shape[1] == 1 else margins
    count = logits.shape[1]
    truth = (len(classes) * one_hot(classes, count) + 1) / (len(classes) + count)
    losses = [-float((truth * (slope * logits).log_softmax(1)).sum()) for slope in _SLOPES]
    return min(zip(losses, _SLOPES, strict=True), key=lambda pair: pair[0])


def _machine(kind: Kind, gram: Tensor, labels: Tensor, cost: float) -> Tensor:
    """One machine's dual weight for each clip, and then its intercept."""
    from sklearn.svm import SVC, SVR  # slow to import, and not needed to predict

    weights = gram.new_zeros(len(labels) + 1)
    if kind != "regression" and len(labels.unique()) < 2:
        weights[-1] = 1 if labels.any() else -1
    elif len(labels):
        machine = (SVR if kind == "regression" else SVC)(kernel="precomputed", C=cost)
        machine.fit(gram.numpy(), labels.numpy())
        weights.numpy()[machine.support_] = machine.dual_coef_[0]
        weights[-1] = machine.intercept_[0]
    return weights


def _means(batch: Batch) -> Tensor:
    return torch.cat([clip_mean(batch, name) for name in batch.inputs], -1)


def _gathered(batches: Labelled) -> tuple[Tensor, Tensor]:
    x, y = zip(*((_means(batch), labels) for batch, labels in batches), strict=True)
    return torch.cat(x).cpu().double(), torch.cat(y).cpu().double()


def _make_room(svm: SVM, weights: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
    """Only the stored weights know how many support vectors there are."""
    count = len(weights[prefix + "support"])
    svm.support = svm.support.new_zeros(count, svm.support.shape[1])
    svm.dual = svm.dual.new_zeros(count, svm.dual.shape[1])
