"""The accuracies that are customary on each published rating scale."""

from typing import Literal

ScaleName = Literal["mosi", "sims", "ict-mmmo", "pom", "intensity"]
