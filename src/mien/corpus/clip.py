"""One row of a corpus's table."""

from dataclasses import dataclass
from typing import Literal

Split = Literal["train", "valid", "test"]
SPLITS: tuple[Split, ...] = ("train", "valid", "test")


@dataclass(frozen=True, slots=True)
class Clip:
    """A clip or a whole recording. `start` and `end` are seconds on the recording's clock."""

    id: str
    split: Split | None = None
    fold: int | None = None
    speaker: str | None = None
    group: str | None = None
    media: str | None = None
    start: float | None = None
    end: float | None = None
    transcript: str | None = None
