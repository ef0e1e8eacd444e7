"""Which frames are analysed. Videos and landmark tracks follow one rule, so that they agree."""

import math

GEOMETRY_GAP = 0.055
"""Leaves 15 rows a second of 30 or 60 frames, and 12.5 of 25."""


class Pacer:
    """Takes a frame once `gap` seconds have passed, which spaces the rows evenly."""

    def __init__(self, gap: float) -> None:
        self._gap = gap
        self._next = -math.inf

    def takes(self, time: float) -> bool:
        if time < self._next:
            return False
        self._next = time + self._gap
        return True


ASSUMED_RATE = 30
"""Frames a second, where nothing tells."""
