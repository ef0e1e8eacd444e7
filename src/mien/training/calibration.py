"""Probabilities and intervals that mean what they say, fitted on held-out predictions."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mien.corpus import Task
from mien.corpus.stream import Floats
from mien.manifests import Frozen

COVERAGE = 0.9

_GAINS = torch.logspace(-1, 1, 81)


class Calibration(Frozen):
    """By target, on the network's scale."""

    gains: tuple[float, ...] | None = None
    """What multiplies the outputs. For logits it is one over the temperature."""
    margins: tuple[float, ...] | None = None
    """Half the width of a regressed value's interval."""


def temperature_gains(task: Task, logits: Tensor, labels: Tensor) -> tuple[float, ...]:
    """The gain under which each target's probabilities have the lowest log loss."""
    gains = []
    for z, y in zip(logits.split(task.widths, -1), labels.T, strict=True):
        z, y = z[~y.isnan()], y[~y.isnan()].long()
        if task.kind == "multilabel":
            z = functional.pad(z, (1, 0))
        # As in Platt scaling, n right answers do not justify more certainty than about 1 − 1/n.
        doubt = 1 / (len(y) + 1)
        losses = [functional.cross_entropy(z * gain, y, label_smoothing=doubt) for gain in _GAINS]
        gains.append(float(_GAINS[torch.stack(losses).argmin()]) if len(y) else 1.0)
    return tuple(gains)


def conformal_margins(values: Tensor, labels: Tensor) -> tuple[float, ...]:
    errors = zip((values - labels).abs().T.numpy(), labels.T.numpy(), strict=True)
    return tuple(_margin(np.sort(own[~np.isnan(truth)])) for own, truth in errors)


def _margin(ranked: Floats) -> float:
    """Split conformal prediction: the ⌈0.9 (n + 1)⌉-th smallest of a target's n errors."""
    count = len(ranked)
    if (rank := math.ceil(COVERAGE * (count + 1))) <= count:
        return float(ranked[rank - 1])
    from scipy import special  # Seldom needed.

    # Too few errors to rank are taken to be normal; with none, to spread as the labels do.
    level = (1 + COVERAGE) / 2
    if not count:
        return float(special.ndtri(level))
    return float(special.stdtrit(count, level) * np.sqrt(np.mean(ranked**2)))
