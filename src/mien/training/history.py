"""What a training reports as it goes."""

from collections.abc import Callable

from mien.manifests import Frozen


class Epoch(Frozen):
    """One line of a training's history."""

    phase: str
    number: int
    loss: float
    validation_error: float


OnEpoch = Callable[[Epoch], None]
