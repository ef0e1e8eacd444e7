"""Which clips each member of an ensemble learns from, and which it validates on."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mien.corpus import Corpus
from mien.models.ensemble import EnsembleSettings

_FEWEST_PARTS = 4


def rotations(
    training: Corpus, validation: Corpus, settings: EnsembleSettings, random: np.random.Generator
) -> list[tuple[Corpus, Corpus]]:
    """The first member keeps the corpus's split, so that its validation score stays honest.

    Each other one learns from the validation clips too, and validates on its own share of the
    training speakers. Without speakers to keep apart, all keep the corpus's split.
    """
    speakers, names = pd.factorize(training.clips["speaker"])
    if not settings.rotation or len(names) < 2 or (speakers < 0).any():
        return [(training, validation)] * settings.members
    parts = min(max(settings.members - 1, _FEWEST_PARTS), len(names))
    part_of_clip = (random.permutation(len(names)) % parts)[speakers]
    sides = [(training, validation)]
    for member in range(settings.members - 1):
        held_out = part_of_clip == member % parts
        rows = np.concatenate([training.rows[~held_out], validation.rows])
        sides.append((replace(training, rows=rows, sides=None), training.subset(held_out)))
    return sides
