"""What the user asks of a reader."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mien.corpus.task import Kind


@dataclass(frozen=True)
class Request:
    """What to take from a source. A published layout needs none of it."""

    targets: Sequence[str] = ()
    kind: Kind | None = None
    features: Mapping[str, str | None] = field(default_factory=dict)
    """The archive that holds each modality, or None for a column of paths."""
    rates: Mapping[str, float] = field(default_factory=dict)
    reliability: Mapping[str, str] = field(default_factory=dict)
