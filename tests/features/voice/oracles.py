"""The default descriptors beside known truth and Praat, for the tests and the benchmark."""

from itertools import product

import pandas as pd
import parselmouth
import soundfile
from features.voice.synthetic_voice import RATE, steady, table, true_shape, vowel
from parselmouth.praat import call
from scipy.signal import resample_poly


def read_sound(path):
    sound, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return resample_poly(sound.mean(axis=1), RATE, rate)


def against_pulses(pitches, vowels):
    """A row for each pitch, vowel and Rd from tense to lax, with the truth as `true_COLUMN`."""
    rows = []
    for rd in (0.5, 0.9, 1.3, 1.7, 2.1, 2.5):
        truth = {f"true_{column}": value for column, value in true_shape(rd).items()}
        for f0, name in product(pitches, vowels):
            measured = steady(vowel(f0, rd, name, snr=50))
            rows.append({"true_f0": f0, "vowel": name, **truth, **measured})
    return pd.DataFrame(rows)


def against_praat(sounds):
    """Pitch by frame, and mean jitter, shimmer and HNR by clip, with Praat's as `praat_COLUMN`."""
    frames, clips = [], []
    for samples in sounds:
        rows, sound = table(samples), parselmouth.Sound(samples, RATE)
        pitch = sound.to_pitch_ac(time_step=0.01, pitch_floor=60, pitch_ceiling=600)
        frames.append(rows[["f0"]].assign(praat_f0=rows.index.map(pitch.get_value_at_time)))
        pulses, periods = call([sound, pitch], "To PointProcess (cc)"), (0, 0, 1e-4, 0.02, 1.3)
        clips.append(
            {
                **rows[["jitter", "shimmer", "hnr"]].mean(),
                "praat_jitter": call(pulses, "Get jitter (local)", *periods),
                "praat_shimmer": call([sound, pulses], "Get shimmer (local)", *periods, 1.6),
                "praat_hnr": call(sound.to_harmonicity_cc(minimum_pitch=60), "Get mean", 0, 0),
            }
        )
    return pd.concat(frames, ignore_index=True), pd.DataFrame(clips)
