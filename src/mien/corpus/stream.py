"""What one modality holds for one clip, on its own clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Floats = NDArray[np.float32]
Seconds = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.int64]


class Compression(BaseModel):
    """Training reduces the columns from `start` onwards to `size` principal components."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    start: int
    size: int


class Layout(BaseModel):
    """What a modality's numbers mean. It is the same for all clips of a corpus."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: tuple[str, ...]
    reliability: Literal["presence", "given", "energy"] = "presence"
    """`given` runs from 0 to 1 as stored; `energy` is scaled to that range by training."""
    lexical: bool = False
    """Word vectors: time that no word covers is a pause, which is present and zero."""
    compression: Compression | None = None

    @classmethod
    def numbered(cls, width: int, *, lexical: bool = False) -> Self:
        """The layout of an array whose columns have no names."""
        return cls(columns=tuple(map(str, range(width))), lexical=lexical)


@dataclass(frozen=True)
class Stream:
    """Rows of features. A value that is not finite is missing; so is time that no row covers."""

    layout: Layout
    values: Floats
    """(rows, columns)"""
    intervals: Seconds | None = None
    """(rows, 2): start and end on the recording's clock. Without, rows span the clip evenly."""
    present: Flags | None = None
    """(rows,): false where the source was lost, such as a frame without a face."""
    reliability: Floats | None = None
    """(rows,), unless the layout's reliability is `presence`."""

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join successive pieces of one stream, of which there must be at least one."""
        first = parts[0]
        joined = {
            field: np.concatenate([getattr(part, field) for part in parts])
            for field in ("values", "intervals", "present", "reliability")
            if getattr(first, field) is not None
        }
        return cls(first.layout, **joined)


@dataclass(frozen=True)
class Word:
    """A word, and when it is spoken on the recording's clock."""

    text: str
    start: float
    end: float
