"""The voice extractors, by name."""

from collections.abc import Callable
from functools import cache

from mien.features.extractor import VoiceExtractor
from mien.features.voice.blocks import Analysis, BlockExtractor
from mien.features.voice.covarep import covarep

DEFAULT_VOICE = "covarep"
VOICE_SETS: dict[str, Callable[[], Analysis]] = {"covarep": covarep}


def voice_extractor(name: str = DEFAULT_VOICE) -> VoiceExtractor:
    """A fresh extractor for one recording.

    `name` is one of `VOICE_SETS`, or else a speech encoder's Hugging Face name or folder.
    """
    return BlockExtractor(_analysis(name))


@cache
def _analysis(name: str) -> Analysis:
    return VOICE_SETS[name]()
