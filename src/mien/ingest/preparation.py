"""`prepare`: a published layout or the user's table, as a corpus."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from mien.corpus import Corpus, splits
from mien.corpus.building import build
from mien.corpus.labels import encode
from mien.corpus.source import Record, Source
from mien.corpus.task import Kind
from mien.errors import MienError, invalid, unknown
from mien.features.recipe import Recipe
from mien.files import PathLike
from mien.formats.registry import read_source
from mien.formats.request import Request
from mien.ingest.text import with_word_vectors


def prepare(
    source: PathLike,
    output: PathLike | None = None,
    *,
    targets: Sequence[str] = (),
    task: Kind | None = None,
    features: Sequence[str] | Mapping[str, PathLike | None] = (),
    rates: Mapping[str, float] | None = None,
    reliability: Mapping[str, str] | None = None,
    word_vectors: PathLike | None = None,
    step: Literal["word"] | float | None = None,
    modalities: Sequence[str] = (),
    distinct_speakers: bool = False,
) -> Corpus:
    """Read, align, split and store a corpus.

    Args:
        source: The user's table, or a published corpus in one of the field's layouts.
        output: The folder to write. Without one the corpus is temporary, until it is saved.
        targets: The label columns of the table or its `annotations` files.
        task: Overrides the rule that numbers are regressed and text is classified.
        features: Columns of paths to feature files; or, by modality, an `.npz` archive or None.
        rates: Steps a second, for modalities whose arrays have no clock.
        reliability: By modality, the column that says how far to trust each step.
        word_vectors: A file in GloVe's text format, in which to look the transcripts up.
        step: The corpus's grid: "word", or a rate in Hz.
        modalities: Keep only these.
        distinct_speakers: Each row is another person.
    """
    archives = features if isinstance(features, Mapping) else dict.fromkeys(features)
    try:
        recipe = Recipe(
            features={name: _absolute(file) for name, file in archives.items()},
            rates=dict(rates or {}),
            reliability=dict(reliability or {}),
            step=step,
            word_vectors=_absolute(word_vectors),
        )
    except ValidationError as error:
        raise invalid("option", error) from error
    for name in (*recipe.rates, *recipe.reliability):
        if name not in recipe.features:
            raise MienError(
                f"{name!r} has a rate or reliability but no features; add --features {name}."
            )

    read = read_with(Path(source), recipe, targets, task, modalities)
    if read.task is not None and read.clips:
        read = replace(read, clips=splits.complete(read.clips, distinct_speakers=distinct_speakers))
    folder = None if output is None else Path(output)
    return Corpus.of(build(read, folder, step=recipe.step, recipe=recipe.model_dump(mode="json")))


def read_with(
    path: Path,
    recipe: Recipe,
    targets: Sequence[str] = (),
    kind: Kind | None = None,
    modalities: Sequence[str] = (),
) -> Source:
    """The source at `path`, with the features that `recipe` describes."""
    source = read_source(
        path, Request(targets, kind, recipe.features, recipe.rates, recipe.reliability)
    )
    source = _for_targets(source, targets, kind)
    if recipe.word_vectors and (not modalities or "text" in modalities):
        source = with_word_vectors(source, Path(recipe.word_vectors))
    return _with_modalities(source, modalities) if modalities else source


def _for_targets(source: Source, targets: Sequence[str], kind: Kind | None) -> Source:
    """A published corpus comes with all its labels, of its own kind."""
    task, labels = source.task, source.labels
    if task is None or labels is None:
        return source
    if targets:
        task, labels = task.select(targets), labels[:, task.index(targets)]
    if kind not in (None, task.kind):
        task, labels = encode(dict(zip(task.names, labels.T.astype(float), strict=True)), kind)
    return replace(source, task=task, labels=labels)


def _with_modalities(source: Source, modalities: Sequence[str]) -> Source:
    def records() -> Iterator[Record]:
        seen: dict[str, object] = {}
        for record in source.records():
            seen |= dict.fromkeys(record.streams)
            kept = {name: record.streams[name] for name in modalities if name in record.streams}
            yield replace(record, streams=kept)
        for name in modalities:
            if name not in seen:
                raise unknown("modality", name, seen)

    return replace(source, records=records)


def _absolute(path: PathLike | None) -> str | None:
    return None if path is None else str(Path(path).absolute())
