"""The fusion paper's 76 descriptors at 40 ms: openSMILE's IS10 set and its deltas."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mien.corpus.stream import Floats
from mien.errors import needs_extra
from mien.features.extractor import SAMPLE_RATE
from mien.features.voice.blocks import Analysis, excerpt
from mien.features.voice.filters import HOP, known_mean

FRAMES = 4
"""openSMILE's 10 ms frames in one row."""
LEAD = 120
"""Starting this many samples early centres each 25 ms frame on its 10 ms."""
TAIL = 6 * HOP
"""Room for the last frame's 60 ms pitch window."""
VOICED_ONLY = ("F0final_", "jitter", "shimmer")


def is10() -> Analysis:
    """openSMILE takes whole signals only, so it gets 20 s at a time with 1 s on each side."""
    with needs_extra("opensmile", "The opensmile voice set"):
        import opensmile

    # The last level adds a column of unsmoothed pitch, which is zero in unvoiced frames.
    smile = opensmile.Smile(opensmile.FeatureSet.IS10, "lld;lld_de;pitchF")
    columns = tuple(smile.feature_names[:-1])

    def describe(samples: Floats, rows: range) -> Floats:
        signal = excerpt(samples, -LEAD, len(samples) + FRAMES * HOP + TAIL)
        # Left to itself, openSMILE would truncate to 16 bits and let loud samples wrap around.
        signal = np.rint((signal - samples.mean()) * 2**15).clip(-(2**15), 2**15 - 1) / 2**15
        *tracks, pitch = smile(signal, SAMPLE_RATE)[0]
        frames = np.column_stack(
            [
                _where_defined(name, track, pitch)
                for name, track in zip(columns, tracks, strict=True)
            ]
        )
        frames = frames[rows.start * FRAMES : rows.stop * FRAMES]
        return known_mean(frames.reshape(len(rows), FRAMES, -1).swapaxes(0, 1)).astype(np.float32)

    return Analysis(columns, describe, hop=FRAMES * HOP, margin=25, block=500)


def _where_defined(name: str, track: Floats, pitch: Floats) -> Floats:
    """NaN wherever openSMILE has mixed an unvoiced frame's zero into a measure of the cycles."""
    if not name.startswith(VOICED_ONLY):
        return track
    reach = 3 if name.endswith("_de") else 1  # smoothing reaches one frame, and a delta two more
    voiced = sliding_window_view(np.pad(pitch > 0, reach), 2 * reach + 1).all(axis=1)
    return np.where(voiced, track, np.nan)
