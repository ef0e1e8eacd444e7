"""Forced alignment: when each word of a known text is spoken."""

from collections.abc import Sequence

import numpy as np
from pocketsphinx import Decoder

from mien.corpus.stream import Floats, Word
from mien.features.extractor import SAMPLE_RATE
from mien.features.text.pronunciation import pronounce
from mien.features.text.speech import Samples, read_stretch

_FRAME_RATE = 100
_WINDOW = 30.0  # seconds decoded at once
_UNSETTLED = 3.0  # words this near to a window's end are decoded again with the next
_MOST_WORDS = 240  # in a window
_SHORTEST_WORD = 0.03
OPTIONS = dict(beam=1e-200, wbeam=1e-200, pbeam=1e-200)


def align(audio: Samples, words: Sequence[str], start: float, end: float) -> list[Word]:
    """Give each word an interval between `start` and `end`, in order and without overlap.

    Words that cannot be found share the time that is left after those that can.
    """
    found: list[Word] = []
    cursor = start
    while len(found) < len(words) and cursor < end:
        is_last = cursor + _WINDOW >= end
        window = read_stretch(audio, cursor, min(cursor + _WINDOW, end))
        heard = _decode(window, words[len(found) : len(found) + _MOST_WORDS], cursor, is_last)
        if is_last:
            found += heard
            break
        settled = cursor + _WINDOW - _UNSETTLED
        found += [word for word in heard if word.start < settled]
        cursor = max(settled, found[-1].end) if found else settled
    return _complete(found, words, start, end)


def _complete(found: list[Word], words: Sequence[str], start: float, end: float) -> list[Word]:
    """Spread the words beyond `found` over the remaining time, in proportion to their letters."""
    while found and end - found[-1].end < _SHORTEST_WORD * (len(words) - len(found)):
        found.pop()
    rest = words[len(found) :]
    if not rest:
        return found
    start = found[-1].end if found else start
    letters = np.cumsum([0, *map(len, rest)])
    edges = np.interp(letters, (0, letters[-1]), (start, end)).tolist()
    return found + list(map(Word, rest, edges, edges[1:]))


def _decode(samples: Floats, words: Sequence[str], start: float, is_last: bool) -> list[Word]:
    """Time as many of the first words as the samples hold; in the last window, all if they fit."""
    # A decoder adapts to what it has heard, so a reused one would depend on the order of clips.
    decoder = Decoder(lm=None, dict=None, bestpath=False, loglevel="FATAL", **OPTIONS)
    for index, word in enumerate(words):
        for variant, phones in enumerate(pronounce(word), start=1):
            decoder.add_word(f"{index}({variant})" if variant > 1 else str(index), phones, False)
    decoder.set_align_text(" ".join(map(str, range(len(words)))))
    decoder.start_utt()
    decoder.process_raw(_as_pcm(samples), full_utt=True)
    # Before the utterance is ended, the best path may stop at any word; after, only at the last.
    segments = list(decoder.seg() or ())
    decoder.end_utt()
    if is_last:
        segments = list(decoder.seg() or segments)
    spoken = [segment for segment in segments if segment.word[0].isdigit()]
    return [
        Word(word, start + s.start_frame / _FRAME_RATE, start + (s.end_frame + 1) / _FRAME_RATE)
        for word, s in zip(words, spoken, strict=False)
    ]


def _as_pcm(samples: Floats) -> bytes:
    """16-bit samples at full volume, over faint noise: the model has never heard digital silence."""
    gain = 30_000 / max(np.abs(samples).max(), 1e-3)
    noise = np.random.default_rng(0).standard_normal(len(samples), np.float32)
    return (gain * samples + DITHER * noise).astype(np.int16).tobytes()


DITHER = 3
