"""What a corpus is built from: every reader yields these, whatever layout it reads."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from mien.corpus.clip import Clip
from mien.corpus.stream import Floats, Stream, Word
from mien.corpus.task import Task


@dataclass(frozen=True)
class Record:
    """The signals of one clip, each on its own clock. A modality that it lacks is left out."""

    streams: Mapping[str, Stream] = field(default_factory=dict)
    words: Sequence[Word] | None = None
    """Word times, where the source has them. Pauses are not listed."""
    untimed_words: Sequence[str] = ()
    """Words without times, which span the clip evenly."""
    ratings: Stream | None = None
    """Frame labels, with one column per target of the task."""
    regular: bool = False
    """Whether steps at a rate are evenly spaced, even if a stream's own clock has that rate."""


@dataclass(frozen=True)
class Source:
    """A corpus in an outside layout: its table at once, and its signals one clip at a time."""

    clips: Sequence[Clip]
    records: Callable[[], Iterator[Record]]
    """Reads one record per clip, in the clips' order."""
    task: Task | None = None
    labels: Floats | None = None
    """(clips, targets), for a task on clips."""
    name: str | None = None
    """The published corpus that this is, such as `pom`."""
    word_steps: bool = False
    """Whether this layout is customarily aligned to its words, when no step is asked for."""
