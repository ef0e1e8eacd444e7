"""The words of a recording, with their times."""

from mien.corpus.stream import Word
from mien.errors import needs_extra
from mien.features.extractor import SAMPLE_RATE
from mien.features.text.speech import Samples
from mien.features.text.transcription import DEFAULT_WHISPER, transcribe
from mien.features.text.words import split_words


def time_words(
    audio: Samples, transcript: str | None, *, whisper: str = DEFAULT_WHISPER
) -> list[Word]:
    """The words of `transcript`, or those that the model `whisper` hears if there is none.

    Each gets an interval, in seconds from the first sample, that is not empty and overlaps no
    other, however badly the transcript fits. Pauses are not listed.
    """
    with needs_extra("media", "Timing words"):
        from mien.features.text.alignment import align

    if transcript is not None:
        return align(audio, split_words(transcript), 0.0, max(len(audio), 1) / SAMPLE_RATE)
    passages = transcribe(audio, whisper)
    return [word for passage, words in passages for word in align(audio, words, *passage)]
