"""The voice sets' CPU time, and the default set's agreement with known pulses and with Praat.

OMP_NUM_THREADS=1 python benchmarks/voice.py FOLDER_OF_SPEECH [ENCODER]...
"""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import opensmile
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from features.voice.oracles import against_praat, against_pulses, read_sound
from features.voice.synthetic_voice import RATE, extract, table, vowel

CLIPS = 100


def speed(speech, encoders):
    """Seconds of sound per second of CPU, at best of three runs."""
    smile = opensmile.Smile(opensmile.FeatureSet.IS10, "lld;lld_de")
    runs = {
        "covarep, whole": extract,
        "covarep, 1 s pieces": lambda sound: extract(sound, cuts=range(0, len(sound), RATE)),
        "covarep, 0.1 s pieces": lambda sound: extract(sound, cuts=range(0, len(sound), 1600)),
        "openSMILE's 76, called directly": lambda sound: smile(sound, RATE),
        **{name: partial(extract, name=name) for name in ["opensmile", *encoders]},
    }
    sounds = {"speech": speech[: 30 * RATE], "all voiced": vowel(seconds=30, snr=30)}
    return pd.DataFrame(
        {
            kind: {name: len(sound) / RATE / cpu_seconds(run, sound) for name, run in runs.items()}
            for kind, sound in sounds.items()
        }
    ).round()


def cpu_seconds(run, sound):
    times = []
    for _ in range(3):
        start = time.process_time()
        run(sound)
        times.append(time.process_time() - start)
    return min(times)


def pulse_agreement(pitches):
    """Median error, and rank correlation with Rd, over five vowels."""
    rows = against_pulses(pitches, "aeiou")
    columns = ["naq", "qoq", "h1_h2", "rd", "psp", "mdq", "peak_slope"]
    truth = rows.filter(like="true_").rename(columns=lambda name: name.removeprefix("true_"))
    error = (rows[columns] - truth).abs().median()[columns]
    rank = rows[columns].corrwith(rows.true_rd, method="spearman")
    return pd.DataFrame({"median error": error, "rank correlation": rank}).round(3)


def outside_agreement(sounds):
    frames, clips = against_praat(sounds)
    error = (frames.f0 / frames.praat_f0 - 1).abs().dropna()
    figures = {
        "same voicing as Praat": (frames.f0.isna() == frames.praat_f0.isna()).mean(),
        "voiced here only": (frames.f0.notna() & frames.praat_f0.isna()).mean(),
        "f0, median relative difference": error.median(),
        "f0, share more than 20% apart": (error > 0.2).mean(),
    }
    for column in ("jitter", "shimmer", "hnr"):
        figures[f"{column}, correlation"] = clips[column].corr(clips[f"praat_{column}"])
        figures[f"{column}, median ratio"] = (clips[column] / clips[f"praat_{column}"]).median()

    speech = np.concatenate(sounds[:20])
    theirs = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, "lld").process_signal(speech, RATE)
    ours = table(speech).loudness.iloc[1 : len(theirs) + 1]
    figures["loudness, correlation with eGeMAPS"] = np.corrcoef(ours, theirs.Loudness_sma3)[0, 1]
    return pd.Series(figures).round(4).to_string()


if __name__ == "__main__":
    folder, *encoders = sys.argv[1:]
    paths = sorted(Path(folder).iterdir())
    sounds = [read_sound(path) for path in paths[:: max(1, len(paths) // CLIPS)]]
    print("Multiples of real time", speed(np.concatenate(sounds), encoders), sep="\n")
    for pitches in ([90, 120, 160], [210, 280]):
        print(f"\nSimulated vowels at {pitches} Hz", pulse_agreement(pitches), sep="\n")
    print(f"\n{len(sounds)} recordings", outside_agreement(sounds), sep="\n")
