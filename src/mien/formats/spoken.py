"""The timed words of a whole recording, from which each clip takes its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mien.corpus.stream import Flags, Seconds, Word

_PAUSES = {"sp", "sil", "<sil>", "<eps>", "<p:>"}
"""As P2FA, the Montreal Forced Aligner and WebMAUS write them."""


@dataclass(frozen=True)
class Spoken:
    """Words in the order of time. A word belongs to the clip that its middle is in."""

    texts: list[str]
    intervals: Seconds
    middles: Seconds

    @classmethod
    def of(cls, texts: Sequence[str], intervals: Seconds) -> Self:
        """Leave out the pauses, and whatever takes no time."""
        lasting = np.isfinite(intervals).all(axis=1) & (intervals[:, 1] > intervals[:, 0])
        middles = intervals.mean(axis=1)
        order = np.argsort(middles, kind="stable")
        kept = [row for row in order[lasting[order]].tolist() if texts[row] not in _PAUSES]
        return cls([texts[row] for row in kept], intervals[kept], middles[kept])

    def within(self, start: float, end: float) -> list[Word]:
        """The words of a stretch, cut to fit it."""
        rows = self._rows(start, end)
        return list(map(Word, self.texts[rows], *self.intervals[rows].clip(start, end).T.tolist()))

    def transcript(self, start: float, end: float) -> str | None:
        return " ".join(self.texts[self._rows(start, end)]) or None

    def covers(self, times: Seconds) -> Flags:
        """Whether a word is being spoken at each of `times`."""
        starts, ends = np.sort(self.intervals.T)
        return np.asarray(starts.searchsorted(times) > ends.searchsorted(times))

    def _rows(self, start: float, end: float) -> slice:
        return slice(*self.middles.searchsorted((start, end)).tolist())
