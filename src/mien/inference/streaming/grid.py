"""Extractors' rows, as they come, onto the evenly spaced frames that a model takes."""

import logging
import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mien.corpus import clocks
from mien.corpus.resampling import resample
from mien.corpus.stream import Stream

logger = logging.getLogger(__name__)


class Grid:
    """Holds each modality's rows until the frames that they overlap have been taken."""

    def __init__(self, modalities: Iterable[str], rate: float) -> None:
        self.start = math.inf
        self._rate, self._taken = rate, 0
        self._rows: dict[str, Stream] = {}
        self._reached = dict.fromkeys(modalities, -math.inf)
        self._late: set[str] = set()

    def add(self, name: str, rows: Stream) -> None:
        if not len(rows):
            return
        assert rows.intervals is not None
        assert rows.present is not None
        if not self._taken:
            self.start = min(self.start, float(rows.intervals[0, 0]))
        elif name not in self._late:
            passed = self._time_of(self._taken) - 2 * clocks.TOLERANCE
            if (rows.present & (rows.intervals[:, 0] < passed)).any():
                self._late.add(name)
                logger.warning("Some of the %s came too late, and counts as absent.", name)
        self._reached[name] = float(rows.intervals[-1, 1])
        held = self._rows.get(name)
        self._rows[name] = rows if held is None else Stream.concatenate([held, rows])

    def awaited(self, name: str) -> float:
        """Where the first frame ends that this modality has not passed, or −∞ before any row."""
        if (reached := self._reached[name]) == -math.inf:
            return reached
        passed = math.floor((reached + clocks.TOLERANCE / 2 - self.start) * self._rate)
        return self._time_of(passed + 1)

    def take(self, overdue: float) -> dict[str, Stream]:
        """The frames that every modality has passed, or that end before `overdue` seconds."""
        if not self._rows:
            return {}
        ready = max(min(self._reached.values()), overdue) + clocks.TOLERANCE / 2
        return self._until(math.floor(max(0, ready - self.start) * self._rate))

    def finish(self) -> dict[str, Stream]:
        """The remaining frames, of which the last reaches the end of the longest modality."""
        if not self._rows:
            return {}
        last = self._taken - 1
        rest = clocks.covering(self._time_of(last), max(self._reached.values()), self._rate)
        return self._until(last + len(rest))

    def _time_of(self, frame: int) -> float:
        return self.start + frame / self._rate

    def _until(self, stop: int) -> dict[str, Stream]:
        if stop <= self._taken:
            return {}
        grid = clocks.at_rate(stop - self._taken, self._rate, self._time_of(self._taken))
        self._taken, frames = stop, {}
        for name, rows in self._rows.items():
            assert rows.intervals is not None
            frames[name] = resample(rows, rows.intervals, grid)
            unspent = np.flatnonzero(rows.intervals[:, 1] > grid[-1, 1])
            arrays = {k: v for k, v in vars(rows).items() if k != "layout" and v is not None}
            self._rows[name] = replace(rows, **{k: v[unspent] for k, v in arrays.items()})
        return frames
