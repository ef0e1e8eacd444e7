"""How a corpus's features were made. A model carries it, to make the same from new material."""

from typing import Literal

from pydantic import PositiveFloat

from mien.manifests import Frozen


class Recipe(Frozen):
    """The options of `mien prepare` that decide the features."""

    features: dict[str, str | None] = {}
    """Outside modalities: the archive that holds each, or None for a column of paths."""
    rates: dict[str, PositiveFloat] = {}
    reliability: dict[str, str] = {}
    """Outside modalities' columns that say how far to trust each step."""
    step: Literal["word"] | PositiveFloat | None = None
    word_vectors: str | None = None
    text_model: str | None = None
    voice: str | None = None
    """The voice extractor, if the voice comes from the recordings."""
    face: str | None = None
    landmarks: str | None = None
    whisper: str | None = None
    """If words are timed in the recordings: the model that hears those without a transcript."""
