"""AdamW with clipped gradients, and a running average of the weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import torch
from torch import Tensor, nn

MAX_GRADIENT_NORM = 1.0


class Optimiser:
    """Updates `parameters`, and averages them over about the last `horizon` updates."""

    def __init__(
        self, parameters: Sequence[nn.Parameter], weight_decay: float, horizon: float
    ) -> None:
        self._parameters = list(parameters)
        self._weight_decay = weight_decay
        self._moments = [(torch.zeros_like(p), torch.zeros_like(p)) for p in parameters]
        self._averages = [p.detach().clone() for p in parameters] if horizon > 1 else []
        self._horizon = horizon
        self.updates = 0

    @property
    def state(self) -> list[Tensor]:
        """With `updates`, all that it remembers. These tensors change in place."""
        return [*chain.from_iterable(self._moments), *self._averages]

    def step(self, loss: Tensor, learning_rate: float) -> None:
        for parameter in self._parameters:
            parameter.grad = None
        loss.backward(inputs=self._parameters)
        self.updates += 1
        self._adamw(learning_rate)
        if self._horizon > 1:
            with torch.no_grad():
                share = 1 / min(self.updates, self._horizon)
                torch._foreach_lerp_(self._averages, self._parameters, share)  # type: ignore[arg-type]

    @torch.no_grad()
    def _adamw(self, learning_rate: float) -> None:
        """The operator under `torch.optim.AdamW`, a class that takes a second to import."""
        rows = zip(self._parameters, self._moments, strict=True)
        reached = [(p, p.grad, *moments) for p, moments in rows if p.grad is not None]
        weights, gradients, means, squares = zip(*reached, strict=True)
        norm = torch.stack(torch._foreach_norm(gradients)).norm()
        counts = [norm.new_full((), self.updates)] * len(weights)
        torch._fused_adamw_(
            weights, gradients, means, squares, [], counts,
            lr=learning_rate, weight_decay=self._weight_decay, beta1=0.9, beta2=0.999, eps=1e-8,
            grad_scale=(norm / MAX_GRADIENT_NORM).clamp(min=1), amsgrad=False, maximize=False,
        )  # fmt: skip

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Let the parameters hold their averages for a while."""
        if self._horizon <= 1:
            yield
            return
        latest = [parameter.detach().clone() for parameter in self._parameters]
        copy_weights(self._parameters, self._averages)
        yield
        copy_weights(self._parameters, latest)


@torch.no_grad()
def copy_weights(into: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    for weight, value in zip(into, values, strict=True):
        weight.copy_(value)
