"""Copy a two-modality corpus of recordings, with simulated drop-outs.

    python benchmarks/dropouts.py CASE_CORPUS OUTPUT

Each five seconds, with a chance of 30% each, either the first modality is lost, or the second is
replaced by another recording's and gets a reliability of 0.1, as when someone else is heard.
"""

import sys

import numpy as np

import mien

STRETCH_SECONDS = 5


def with_dropouts(corpus: mien.Corpus) -> mien.Corpus:
    random = np.random.default_rng(0)
    edges = np.cumsum(corpus.lengths)[:-1]
    (first, lost), (second, heard) = (
        (name, np.split(modality.values[corpus.steps], edges))
        for name, modality in corpus.modalities.items()
    )
    stretch, spoilt, trust = round(STRETCH_SECONDS * corpus.step), [], []
    for clip, length in enumerate(corpus.lengths):
        turn = (np.arange(length) + random.integers(stretch)) // stretch
        luck = random.random(turn[-1] + 1)[turn]
        lost[clip][luck < 0.3] = np.nan
        other = np.resize(heard[random.integers(len(corpus))], heard[clip].shape)
        spoilt.append(np.where(luck[:, None] > 0.7, other, heard[clip]))
        trust.append(np.where(luck > 0.7, 0.1, 1.0))
    clips = corpus.clips
    return mien.Corpus.from_arrays(
        {first: lost, second: spoilt},
        {n: np.split(y, edges) for n, y in zip(corpus.task.names, corpus.labels.T, strict=True)},
        ids=clips["id"],
        split=clips["split"],
        fold=clips["fold"],
        speaker=clips["speaker"],
        rate=corpus.step,
        reliability={second: trust},
    )


if __name__ == "__main__":
    with_dropouts(mien.Corpus.open(sys.argv[1])).save(sys.argv[2])
