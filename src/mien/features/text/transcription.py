"""What is said, by Whisper, which hears only the stretches that hold speech."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from mien.corpus.stream import Floats
from mien.errors import MienError
from mien.features.extractor import SAMPLE_RATE
from mien.features.text.pretrained import load_network, load_part, quiet_transformers
from mien.features.text.speech import Samples, Utterance, find_utterances, read_stretch
from mien.features.text.words import split_words

DEFAULT_WHISPER = "openai/whisper-base"

# Whisper pads its input to 30 s, so a long passage costs little more than a short one.
_LONGEST_PASSAGE = 28.0
_LONGEST_PAUSE = 2.0
_MOST_TOKENS, _TOKENS_PER_SECOND = 440, 30
# A phrase six times in a row is the decoder stuck in a loop.
_LOOP = re.compile(r"(?<!\S)((?:\S+ ){1,12}?)\1{5,}")


def transcribe(audio: Samples, whisper: str) -> Iterator[tuple[Utterance, list[str]]]:
    """Each passage of speech with its words, in the language that is spoken."""
    for passage in find_utterances(audio, pause=_LONGEST_PAUSE, longest=_LONGEST_PASSAGE):
        words = split_words(_hear(read_stretch(audio, *passage), whisper))
        yield passage, _LOOP.sub(r"\1", " ".join(words) + " ").split()


def _hear(samples: Floats, whisper: str) -> str:
    processor, network = _load(whisper)
    seconds = len(samples) / SAMPLE_RATE
    with quiet_transformers():
        spectrum = processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        tokens = network.generate(
            spectrum.input_features,
            # Models that know only English refuse a task.
            task="transcribe" if network.generation_config.is_multilingual else None,
            max_new_tokens=min(_MOST_TOKENS, round(_TOKENS_PER_SECOND * (seconds + 1))),
        )
        return str(processor.decode(tokens[0], skip_special_tokens=True))


@cache
def _load(whisper: str) -> tuple[Any, Any]:
    if load_part("AutoConfig", whisper).model_type != "whisper":
        raise MienError(f"{whisper!r} is not a Whisper model; try {DEFAULT_WHISPER}.")
    return load_part("AutoProcessor", whisper), load_network("AutoModelForSpeechSeq2Seq", whisper)
