"""A simulated word-aligned source of any size, with the widths and lengths of CMU-MOSEI."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

VOCABULARY = 20_000
WIDTHS = {"voice": 74, "face": 35}
CLIPS_A_SPEAKER = 7


def write_source(folder: Path, count: int) -> None:
    """`clips.csv`, `vectors.txt`, `voice.npz` and `face.npz`, with a row of each for every word."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    words = np.array([_spelt(number) for number in range(VOCABULARY)])
    vectors = random.normal(0, 0.3, (VOCABULARY, 300))
    pd.DataFrame(vectors, words).to_csv(
        folder / "vectors.txt", sep=" ", header=False, float_format="%.4f"
    )

    ids = [f"clip-{number}" for number in range(count)]
    lengths = random.gamma(3.2, 7.2, count).round().clip(1, 50).astype(int)
    frequencies = 1 / np.arange(10, VOCABULARY + 10)
    drawn = random.choice(VOCABULARY, lengths.sum(), p=frequencies / frequencies.sum())
    spoken = np.split(drawn, np.cumsum(lengths)[:-1])
    said = np.array([vectors[clip, 0].sum() / len(clip) ** 0.5 for clip in spoken])
    shown = random.normal(size=count)
    speakers = np.arange(count) // CLIPS_A_SPEAKER
    pd.DataFrame(
        {
            "id": ids,
            "speaker": [f"speaker-{number}" for number in speakers],
            "transcript": [" ".join(words[clip]) for clip in spoken],
            "sentiment": (3 * said + 0.5 * shown + random.normal(0, 0.3, count)).clip(-3, 3),
        }
    ).to_csv(folder / "clips.csv", index=False, float_format="%.2f")

    for name, width in WIDTHS.items():
        habits = random.normal(size=(speakers[-1] + 1, width))
        expression = random.normal(0, 0.3, width)
        with zipfile.ZipFile(folder / f"{name}.npz", "w") as archive:
            for clip, length in enumerate(lengths):
                rows = random.standard_normal((length, width), np.float32)
                rows += habits[speakers[clip]] + shown[clip] * expression
                with archive.open(f"{ids[clip]}.npy", "w") as member:
                    np.save(member, rows)


def _spelt(number: int) -> str:
    return "w" + "".join(chr(ord("a") + int(digit)) for digit in str(number))
