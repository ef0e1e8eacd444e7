"""From a source's records to a stored corpus."""

import logging
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from mien.corpus.alignment import Step, align, own_step
from mien.corpus.source import Record, Source
from mien.corpus.store import CorpusManifest, Store
from mien.corpus.stream import Stream
from mien.corpus.writer import Writer
from mien.errors import MienError
from mien.files import replacing_folder
from mien.progress import track

logger = logging.getLogger(__name__)

_RECORDS_FOR_STEP = 8


def build(
    source: Source,
    folder: Path | None,
    *,
    step: Step = None,
    recipe: dict[str, JsonValue] | None = None,
    sparse: Collection[str] = (),
) -> Store:
    """Align and store `source` in `folder`, or else in a scratch folder that the store owns.

    Missing values are reported, except in the `sparse` modalities, where they are by design.
    """
    owner = None
    if folder is None:
        owner = tempfile.TemporaryDirectory(prefix="mien-")
        folder = Path(owner.name) / "corpus"
    _check_ids(source)
    missing: Counter[str] = Counter()
    with (
        replacing_folder(folder, CorpusManifest.file_name()) as scratch,
        Writer(scratch, source.task) as writer,
    ):
        records = source.records()
        if step is None:
            step, records = ("word", records) if source.word_steps else _peek_step(source, records)
        clips = track(source.clips, "Preparing")
        for row, (clip, record) in enumerate(zip(clips, records, strict=True)):
            missing.update({name: _count_missing(s) for name, s in record.streams.items()})
            labels = None if source.labels is None else source.labels[row]
            try:
                writer.add(clip, align(clip, record, step), labels)
            except MienError as error:
                raise MienError(f"Clip {clip.id!r} (number {row + 1}): {error}") from error
        writer.finish(name=source.name, step=step, recipe=recipe, missing_values=missing)
    for name, count in missing.items():
        if count and name not in sparse:
            logger.warning("%d NaN or infinite values of %r are treated as missing.", count, name)
    return Store(folder, owner)


def _peek_step(source: Source, records: Iterator[Record]) -> tuple[Step, Iterator[Record]]:
    """The step that the first records suggest, and all the records again."""
    seen = list(islice(records, _RECORDS_FOR_STEP))
    if source.task is not None and source.task.resolution == "frame":
        while all(record.ratings is None for record in seen) and (more := next(records, None)):
            seen.append(more)
    return own_step(seen), chain(seen, records)


def _check_ids(source: Source) -> None:
    if not source.clips:
        raise MienError("There are no clips to prepare; add at least one row.")
    name, count = Counter(clip.id for clip in source.clips).most_common(1)[0]
    if count > 1:
        raise MienError(f"The id {name!r} is used {count} times; give each clip its own.")


def _count_missing(stream: Stream) -> int:
    finite = np.isfinite(stream.values)
    if stream.present is not None and not stream.present.all():
        finite = finite[stream.present]
    return finite.size - int(np.count_nonzero(finite))
