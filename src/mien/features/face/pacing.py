"""Which frames are analysed. Videos and landmark tracks follow one rule, so that they agree."""

import math

GEOMETRY_GAP = 0.075
"""Leaves 10 rows a second of 30 frames, 12 of 24 or 60, and 12.5 of 25 or 50."""

ASSUMED_RATE = 30
"""Frames a second, where nothing tells."""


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
