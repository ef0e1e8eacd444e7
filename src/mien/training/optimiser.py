"""AdamW with clipped gradients, and a running average of the weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

MAX_GRADIENT_NORM = 1.0


class Optimiser:
    """Updates `parameters`, and averages them over about the last `horizon` updates."""

    def __init__(
        self, parameters: Sequence[nn.Parameter], weight_decay: float, horizon: float
    ) -> None:
        self._parameters = list(parameters)
        self._adam = torch.optim.AdamW(self._parameters, weight_decay=weight_decay, fused=True)
        self._averages = [parameter.detach().clone() for parameter in parameters]
        self._horizon = horizon
        self._updates = 0

    def step(self, loss: Tensor, learning_rate: float) -> None:
        self._adam.zero_grad()
        loss.backward(inputs=self._parameters)
        nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM, foreach=True)
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        self._updates += 1
        if self._horizon > 1:
            with torch.no_grad():
                share = 1 / min(self._updates, self._horizon)
                torch._foreach_lerp_(self._averages, self._parameters, share)  # type: ignore[arg-type]

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Let the parameters hold their averages for a while."""
        if self._horizon <= 1:
            yield
            return
        latest = [parameter.detach().clone() for parameter in self._parameters]
        self._load(self._averages)
        yield
        self._load(latest)

    @torch.no_grad()
    def _load(self, values: Sequence[Tensor]) -> None:
        for parameter, value in zip(self._parameters, values, strict=True):
            parameter.copy_(value)
