"""Corpora with words and recordings, whose features are made up rather than extracted."""

import numpy as np

from mien import Corpus, Task
from mien.corpus import Target, clocks
from mien.corpus.building import build
from mien.corpus.clip import Clip
from mien.corpus.source import Record, Source
from mien.corpus.stream import Layout, Stream, Word

MARKUP = '</script><img src="x" onerror="document.title=1">&amp;$\\x{$'
WORDS = ["well", MARKUP, "that", "was", "good"]


def spoken_corpus(media=None, *, start=0.0, seconds=5.0, framed=True, clips=6):
    """The first clip is `seconds` of `media`, with a word a second and no face in its second."""
    random, rows, records = np.random.default_rng(0), [], []
    for n in range(clips):
        length, split = (seconds, "test") if n == 0 else (5.0, "valid" if n < 3 else "train")
        stretch = {"start": start, "end": start + length}
        rows.append(Clip(f"clip{n}", split, speaker=f"s{n}", media=media and str(media), **stretch))
        times = clocks.covering(start, start + length, 10.0)
        mood = np.sin(times[:, :1] + n).astype("f4")
        voice, face = (mood + random.normal(0, 0.1, (len(times), 2)).astype("f4") for _ in "vf")
        seen = np.arange(len(times)) // 10 != 1
        streams = {
            "voice": Stream(Layout.numbered(2), voice, times),
            "face": Stream(Layout.numbered(2), face, times, seen),
        }
        words = [Word(WORDS[t % 5], start + t, start + t + 0.8) for t in range(int(length))]
        ratings = Stream(Layout(columns=("mood",)), mood, times) if framed else None
        records.append(Record(streams, words=words, ratings=ratings))
    resolution = "frame" if framed else "clip"
    task = Task(kind="regression", targets=(Target(name="mood"),), resolution=resolution)
    labels = None if framed else random.normal(size=(clips, 1)).astype("f4")
    return Corpus.of(build(Source(rows, lambda: iter(records), task, labels), None, step=10.0))
