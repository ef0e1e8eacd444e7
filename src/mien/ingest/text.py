"""The `text` modality: a vector for each word of a clip."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from mien.corpus.source import Record, Source
from mien.corpus.stream import Layout, Stream
from mien.errors import MienError
from mien.features.text import split_words
from mien.formats.word_vectors import read_word_vectors

logger = logging.getLogger(__name__)


def with_word_vectors(source: Source, path: Path) -> Source:
    """Look each transcript's words up. An unknown word is an absent step."""
    transcripts = [split_words(clip.transcript or "") for clip in source.clips]
    spoken = [word for words in transcripts for word in words]
    if not spoken:
        raise MienError("--word-vectors needs words; add a `transcript` column.")
    vectors, width = read_word_vectors(path, set(spoken))
    if not vectors:
        raise MienError(f"{path} has none of the transcripts' words; check its language.")
    if unknown := [word for word in spoken if word not in vectors]:
        logger.warning(
            "%d of %d words, such as %r, are not in %s.",
            len(unknown),
            len(spoken),
            unknown[0],
            path,
        )
    layout, blank = Layout.numbered(width, lexical=True), np.zeros(width, np.float32)

    def records() -> Iterator[Record]:
        for words, record in zip(transcripts, source.records(), strict=True):
            rows = np.array([vectors.get(word, blank) for word in words]).reshape(-1, width)
            text = Stream(layout, rows, present=np.array([word in vectors for word in words], bool))
            yield replace(record, streams={"text": text, **record.streams}, untimed_words=words)

    return replace(source, records=records)
