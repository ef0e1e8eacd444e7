"""Pitch and voicing by autocorrelation (Boersma 1993), with a path search of bounded reach."""

import math

import numpy as np

from mien.compiled import kernel
from mien.corpus.stream import Floats, Indices
from mien.features.extractor import SAMPLE_RATE
from mien.features.voice.filters import (
    HOP,
    Doubles,
    autocorrelation,
    filter_at,
    frames_at,
    hann,
    vertex,
)

LOWEST, HIGHEST = 60.0, 600.0
RATE = SAMPLE_RATE // 2
WIDTH = round(3 * RATE / LOWEST)
SHORTEST, LONGEST = int(RATE / HIGHEST), int(RATE / LOWEST)
NEIGHBOURS = 4
"""The frames on each side that have a say in a frame's pitch."""

CANDIDATES = 6
VOICING_THRESHOLD = 0.45
SILENCE_DB = -70.0
OCTAVE_COST = 0.02
JUMP_COST = 0.35
SWITCH_COST = 0.14

# Keeping only what lies below 2 kHz allows half the rate, and leaves most noise out.
_LOW_PASS = (np.sinc(np.arange(-15, 16) / 4) / 4).astype(np.float32) * hann(31)
_WINDOW = hann(WIDTH)
_WINDOW_CORRELATION = np.correlate(_WINDOW, _WINDOW, "full")[WIDTH - 1 :][: LONGEST + 2]


def track_pitch(signal: Floats, centres: Indices) -> Doubles:
    """The fundamental frequency in Hz of frames a hop apart, or NaN where they are unvoiced."""
    count = len(centres) + 2 * NEIGHBOURS
    start = centres[0] - NEIGHBOURS * HOP - WIDTH - len(_LOW_PASS) // 2
    hops = start + HOP * np.arange(count - 1 + 2 * WIDTH // HOP)
    halved = filter_at(signal, hops, _LOW_PASS, HOP).ravel()[::2].copy()
    frames = frames_at(halved, HOP // 2 * np.arange(count), WIDTH) * _WINDOW
    correlations = autocorrelation(frames, LONGEST + 2) / _WINDOW_CORRELATION

    # Candidate 0 is "unvoiced". It gains strength as the level falls towards silence.
    lags = np.full((CANDIDATES, count), np.nan)
    strengths = np.full((CANDIDATES, count), -1.0)
    level = np.sqrt(correlations[:, 0]) / 10 ** (SILENCE_DB / 20)
    strengths[0] = VOICING_THRESHOLD + np.maximum(0, 2 - (1 + VOICING_THRESHOLD) * level)
    _find_candidates(correlations, lags, strengths)

    chosen: Doubles = lags[_best_candidates(lags, strengths), np.arange(count)]
    return RATE / chosen[NEIGHBOURS:-NEIGHBOURS]


def _best_candidates(lags: Doubles, strengths: Doubles) -> Indices:
    """Each frame's candidate on the best path through that frame and its neighbours."""
    octaves, voiced = np.log2(lags), np.isfinite(lags)
    costs = np.fmax(  # (from, to, frames - 1); a jump to or from "unvoiced" is NaN, and skipped
        JUMP_COST * np.abs(octaves[:, None, :-1] - octaves[:, 1:]),
        SWITCH_COST * (voiced[:, None, :-1] != voiced[:, 1:]),
    )
    past, future = np.zeros_like(strengths), np.zeros_like(strengths)
    for _ in range(NEIGHBOURS):
        past[:, 1:] = ((past + strengths)[:, None, :-1] - costs).max(axis=0)
        future[:, :-1] = ((future + strengths)[:, 1:] - costs).max(axis=1)
    best: Indices = (past + strengths + future).argmax(axis=0)
    return best


@kernel
def _find_candidates(correlations: Floats, lags: Doubles, strengths: Doubles) -> None:
    """Keep each frame's strongest peaks, with a small preference for the higher octave."""
    for frame in range(len(correlations)):
        r = correlations[frame]
        for lag in range(SHORTEST, LONGEST + 1):
            if not (r[lag - 1] < r[lag] >= r[lag + 1] and r[lag] > 0.2 * r[0]):
                continue
            offset, height = vertex(r[lag - 1] / r[0], r[lag] / r[0], r[lag + 1] / r[0])
            strength = min(height, 1 / height) - OCTAVE_COST * math.log2(lag / SHORTEST)
            weakest = 1
            for slot in range(2, CANDIDATES):
                if strengths[slot, frame] < strengths[weakest, frame]:
                    weakest = slot
            if strength > strengths[weakest, frame]:
                lags[weakest, frame], strengths[weakest, frame] = lag + offset, strength
