"""New tables and recordings, as a corpus with the features that a model was trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd

from mien.corpus import Corpus
from mien.corpus.building import build
from mien.corpus.clip import Clip
from mien.corpus.source import Record, Source
from mien.corpus.store import CorpusManifest
from mien.corpus.stream import Stream
from mien.errors import MienError, unknown
from mien.features.broken import BrokenRecordingError, report
from mien.features.extraction import Resources
from mien.features.recipe import Recipe
from mien.features.text import DEFAULT_WHISPER
from mien.files import PathLike
from mien.formats.registry import read_source
from mien.formats.request import Request
from mien.inference.card import Card
from mien.inference.recipes import recipe_for
from mien.ingest.assembly import Features, follow
from mien.ingest.media import with_media
from mien.ingest.recordings import (
    Paths,
    as_paths,
    bare_source,
    cut_long,
    one_table,
    recording_clips,
)

# A recording is cut if it is longer than an utterance, and well beyond the training clips.
_LONGEST_UTTERANCE = 15.0
_BEYOND_TRAINING = 1.5


class Options(TypedDict, total=False):
    """How to read a table or recordings. All but the first two are as for `mien.prepare`."""

    split: str | None
    """Only this split of a table or corpus."""
    speaker: str | None
    """Who speaks in the clips that name nobody, for models that scale per speaker."""
    features: Features
    word_vectors: PathLike | None
    landmarks: PathLike | None
    jobs: int | None
    cluster: str | None
    face_models: PathLike | None


@dataclass(frozen=True)
class Material:
    """The clips that could be read, and the faults of those that could not."""

    corpus: Corpus
    faults: Sequence[BrokenRecordingError] = ()
    cut: bool = False

    def with_times(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """Where recordings were cut, each row says which stretch it stands for."""
        if not self.cut:
            return predictions
        clips, times = self.corpus.clips, self.corpus.store.times
        ends = times[self.corpus.starts + self.corpus.lengths - 1, 1]
        stretches = clips[["id", "start", "end"]].astype({"start": float, "end": float})
        stretches = stretches.fillna({"start": 0.0, "end": pd.Series(ends.round(3))})
        return stretches.merge(predictions, on="id")


def read_material(card: Card, inputs: Paths, **options: Unpack[Options]) -> Material:
    """Open a corpus, or follow the model's recipe on a table or on recordings."""
    for name in options.keys() - Options.__annotations__.keys():
        raise unknown("option", name, Options.__annotations__)
    paths = as_paths(inputs)
    if len(paths) == 1 and (paths[0] / CorpusManifest.file_name()).is_file():
        material = Material(Corpus.open(paths[0]))
    else:
        material = _extract(card, paths, options)
    if split := options.get("split"):
        return replace(material, corpus=material.corpus.split(split))
    return material


def _extract(card: Card, paths: Sequence[Path], options: Options) -> Material:
    table, speaker = one_table(paths), options.get("speaker")
    clips = [] if table else recording_clips(paths)
    recipe = recipe_for(
        card,
        table,
        options.get("features", ()),
        options.get("word_vectors"),
        options.get("landmarks"),
    )
    resources = Resources(options.get("jobs"), options.get("cluster"), options.get("face_models"))
    if table:
        request = Request((), None, recipe.features, recipe.rates, recipe.reliability)
        source = read_source(table, request)
        if recipe.made and not (recipe.features or recipe.landmarks) and not _speaks(source):
            raise MienError(f"{table} gives the model nothing to go by; add a `media` column.")
    elif card.problem.task.resolution == "clip" and not recipe.landmarks:
        limit = max(_LONGEST_UTTERANCE, _BEYOND_TRAINING * recipe.longest_clip)
        source = bare_source(cut_long(clips, limit))
    else:
        source = bare_source(clips)
    named = [replace(clip, speaker=clip.speaker or speaker) for clip in source.clips]
    source, faults = _transcribed(replace(source, clips=named), recipe, resources)
    extracted = follow(recipe, source, resources)
    faults = [*faults, *extracted.faults]
    if not extracted.source.clips:
        report(faults, skip=False)
    cut = table is None and any(clip.end is not None for clip in named)
    return Material(_stored(extracted.source, card, recipe), faults, cut)


def _speaks(source: Source) -> bool:
    return any(clip.media or clip.transcript for clip in source.clips)


def _transcribed(
    source: Source, recipe: Recipe, resources: Resources
) -> tuple[Source, Sequence[BrokenRecordingError]]:
    """A model that was trained on bare transcripts gets the words that are heard, untimed."""
    if "text" not in recipe.made or recipe.whisper:
        return source, ()
    clips = [replace(clip, media=None) if clip.transcript else clip for clip in source.clips]
    heard = with_media(replace(source, clips=clips), Recipe(whisper=DEFAULT_WHISPER), resources)

    def records() -> Iterator[Record]:
        return (replace(record, words=None) for record in heard.source.records())

    return replace(heard.source, records=records), heard.faults


def _stored(source: Source, card: Card, recipe: Recipe) -> Corpus:
    """A modality that no clip has is absent: a last, hidden clip gives the corpus its layout."""

    def records() -> Iterator[Record]:
        unseen = dict(card.layouts)
        for record in source.records():
            for name in (name for name, stream in record.streams.items() if len(stream)):
                unseen.pop(name, None)
            yield record
        yield Record(
            {
                name: Stream(layout, np.zeros((1, len(layout.columns)), "f4"), present=absent)
                for name, layout in unseen.items()
            }
        )

    absent = np.zeros(1, bool)
    padded = Source([*source.clips, Clip("")], records)
    stored = recipe.model_dump(mode="json")
    store = build(padded, None, step=card.step, recipe=stored, sparse=recipe.made)
    return Corpus.of(store).subset(np.arange(len(source.clips)))
