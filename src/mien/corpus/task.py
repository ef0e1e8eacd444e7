"""What is predicted."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import model_validator

from mien.errors import unknown
from mien.manifests import Frozen
from mien.metrics.scales import ScaleName

Kind = Literal["regression", "classes", "multilabel"]
Resolution = Literal["clip", "frame"]


class Target(Frozen):
    """One label column."""

    name: str
    classes: tuple[str, ...] = ()
    """The class names, where the task is `classes`. A label is an index into them."""
    scale: ScaleName | None = None
    """The published rating scale, which adds its customary accuracies to a regression score."""


class Task(Frozen):
    """The targets, their kind, and whether a label describes a clip or a frame.

    Labels are float32 with one column per target, and NaN where unlabelled. A multi-label target
    holds where its label is above zero.
    """

    kind: Kind
    targets: tuple[Target, ...]
    resolution: Resolution = "clip"

    @model_validator(mode="after")
    def _frames_are_regressed(self) -> Self:
        if self.resolution == "frame" and self.kind != "regression":
            raise ValueError("time-continuous targets must be regressed")
        return self

    @property
    def names(self) -> list[str]:
        return [target.name for target in self.targets]

    @property
    def widths(self) -> list[int]:
        """How many outputs each target takes: one per class, or else one."""
        return [len(target.classes) or 1 for target in self.targets]

    @property
    def width(self) -> int:
        """How many outputs a head has."""
        return sum(self.widths)

    def index(self, names: Sequence[str]) -> list[int]:
        """The label columns of these targets."""
        for name in names:
            if name not in self.names:
                raise unknown("target", name, self.names)
        return [self.names.index(name) for name in names]

    def select(self, names: Sequence[str]) -> Self:
        """The same task for some of its targets."""
        targets = tuple(self.targets[column] for column in self.index(names))
        return self.model_copy(update={"targets": targets})
