"""The descriptors that HGMN takes from COVAREP, and loudness, jitter and shimmer, at 100 Hz."""

import numpy as np

from mien.corpus.stream import Floats
from mien.features.extractor import SAMPLE_RATE
from mien.features.voice.blocks import Analysis, excerpt
from mien.features.voice.filters import HOP, hann, zero_phase
from mien.features.voice.glottis import glottal_source
from mien.features.voice.perturbation import perturbation
from mien.features.voice.pitch import track_pitch
from mien.features.voice.pulse import pulse_shape
from mien.features.voice.spectrum import CEPSTRA, spectral
from mien.features.voice.wavelets import OctaveBands

COLUMNS = (
    *("f0", "voiced", "naq", "qoq", "h1_h2", "psp", "rd", "mdq", "peak_slope"),
    *("jitter", "shimmer", "hnr", "loudness", "spectral_flux"),
    *(f"mfcc_{index}" for index in range(CEPSTRA)),
)
CONTEXT = 7 * HOP
"""The farthest that a descriptor reads beyond its row."""
HIGH_PASS_REACH = 2 * HOP

# Taking away a local mean removes offset and rumble, and leaves the pulses' phase alone.
_HIGH_PASS = hann(2 * HIGH_PASS_REACH + 1) / -np.float32(HIGH_PASS_REACH + 1)
_HIGH_PASS[HIGH_PASS_REACH] += 1


def covarep() -> Analysis:
    """The default voice set."""
    margin = (CONTEXT + HIGH_PASS_REACH) // HOP
    return Analysis(COLUMNS, _describe, hop=HOP, margin=margin, block=400, local=True)


def _describe(samples: Floats, rows: range) -> Floats:
    reach = CONTEXT + HIGH_PASS_REACH
    signal = excerpt(samples, rows.start * HOP - reach, rows.stop * HOP + reach)
    signal = zero_phase(signal, _HIGH_PASS, HIGH_PASS_REACH)
    centres = CONTEXT + HOP // 2 + HOP * np.arange(len(rows))

    f0 = track_pitch(signal, centres)
    voiced = np.isfinite(f0)
    bands = OctaveBands(signal, centres)
    everywhere = {"f0": f0, "voiced": voiced, "peak_slope": bands.peak_slope()}
    everywhere |= spectral(signal, centres)

    periods = SAMPLE_RATE / f0[voiced]
    source = glottal_source(signal, centres[voiced], periods)
    where_voiced = pulse_shape(source.cycles) | perturbation(signal, centres[voiced], periods)
    where_voiced["mdq"] = bands.maxima_dispersion(source, periods)

    values = np.full((len(rows), len(COLUMNS)), np.nan, np.float32)
    for frames, columns in ((slice(None), everywhere), (voiced, where_voiced)):
        for name, column in columns.items():
            values[frames, COLUMNS.index(name)] = column
    return values
