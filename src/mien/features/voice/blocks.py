"""Run an analysis over a recording of any length, block by block."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mien.corpus.stream import Floats, Layout, Stream
from mien.features.extractor import SAMPLE_RATE

ENERGY_WINDOW = 640
ENERGY_FLOOR_DB = -80.0


@dataclass(frozen=True)
class Analysis:
    """A description of sound, in which row i stands for samples i·hop to (i + 1)·hop."""

    columns: tuple[str, ...]
    describe: Callable[[Floats, range], Floats]
    """Gives some rows of an excerpt. Only the recording's ends cut their margins short."""
    hop: int
    margin: int
    """Rows of context that `describe` needs on each side."""
    block: int
    """The most rows described at once."""
    local: bool = False
    """A row depends on its own margins alone, so it need not wait for a full block."""


class BlockExtractor:
    """A `VoiceExtractor` that holds only the samples that its analysis still needs."""

    def __init__(self, analysis: Analysis) -> None:
        for_energy = math.ceil(ENERGY_WINDOW / 2 / analysis.hop)
        self._analysis = analysis = replace(analysis, margin=max(analysis.margin, for_energy))
        self._fewest = 1 if analysis.local else analysis.block
        self._samples: Floats = np.empty(0, np.float32)
        self._first = 0  # the row at which `_samples` starts
        self._next = 0  # the first row not yet returned
        self.layout = Layout(columns=analysis.columns, reliability="energy")
        self.lookahead = (self._fewest - 1 + analysis.margin) * analysis.hop / SAMPLE_RATE

    def push(self, piece: Floats) -> Stream:
        piece = np.where(np.isfinite(piece), piece, 0)
        self._samples = np.concatenate([self._samples, piece], dtype=np.float32)
        ready = self._first + len(self._samples) // self._analysis.hop - self._analysis.margin
        return self._advance(max(self._next, ready - ready % self._fewest))

    def finish(self) -> Stream:
        return self._advance(self._first + math.ceil(len(self._samples) / self._analysis.hop))

    def _advance(self, stop: int) -> Stream:
        """Describe the rows before `stop`, and forget the samples that only they needed."""
        analysis, hop = self._analysis, self._analysis.hop
        values = np.empty((stop - self._next, len(analysis.columns)), np.float32)
        energy = np.empty(len(values), np.float32)
        received = self._first * hop + len(self._samples)
        edges = np.minimum(np.arange(self._next, stop + 1) * hop, received) / SAMPLE_RATE

        for done in range(0, len(values), analysis.block):
            count = min(analysis.block, len(values) - done)
            rows = range(self._next - self._first, self._next - self._first + count)
            samples = self._samples[: (rows.stop + analysis.margin) * hop]
            values[done : done + count] = analysis.describe(samples, rows)
            energy[done : done + count] = _energy(samples, rows, hop)

            self._next += count
            first = max(0, self._next - analysis.margin)
            self._samples = self._samples[(first - self._first) * hop :]
            self._first = first
        intervals = np.column_stack([edges[:-1], edges[1:]])
        return Stream(self.layout, values, intervals, reliability=energy)


def excerpt(samples: Floats, start: int, stop: int) -> Floats:
    """`samples[start:stop]`, holding the end values beyond the ends so that no click appears."""
    padded = np.empty(stop - start, np.float32)
    inside, before = samples[max(start, 0) : stop], max(-start, 0)
    padded[:before] = samples[0]
    padded[before : before + len(inside)] = inside
    padded[before + len(inside) :] = samples[-1]
    return padded


def _energy(samples: Floats, rows: range, hop: int) -> Floats:
    """The level around each row, in dB relative to full scale, without any DC offset."""
    reach = (ENERGY_WINDOW - hop) // 2
    signal = excerpt(samples, rows.start * hop - reach, rows.stop * hop + reach).astype(np.float64)
    frames = sliding_window_view(signal, hop + 2 * reach)[::hop]
    power = np.vecdot(frames, frames) / frames.shape[1] - frames.mean(axis=1) ** 2
    level: Floats = 10 * np.log10(np.maximum(power, 10 ** (ENERGY_FLOOR_DB / 10)))
    return level
