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
from mien.corpus.labels import untrained_class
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

    Missing values are counted. They are also warned of, unless they are by design: in a `sparse`
    modality, or in rows that the source marks as absent.
    """
    owner = None
    if folder is None:
        owner = tempfile.TemporaryDirectory(prefix="mien-")
        folder = Path(owner.name) / "corpus"
    _check_ids(source)
    if untrained := untrained_class(source.task, source.labels, source.clips):
        logger.warning(
            "Clip %r has %s, which no training clip has; correct it, or add clips of it.",
            source.clips[untrained[0]].id,
            untrained[1],
        )
    missing, unmarked = Counter[str](), Counter[str]()
    with (
        replacing_folder(folder, CorpusManifest.file_name()) as scratch,
        Writer(scratch, source.task) as writer,
    ):
        records = source.records()
        if step is None:
            step, records = ("word", records) if source.word_steps else _peek_step(source, records)
        clips = track(source.clips, "Preparing")
        for row, (clip, record) in enumerate(zip(clips, records, strict=True)):
            for name, stream in record.streams.items():
                everywhere, in_present_rows = _count_missing(stream)
                missing[name] += everywhere
                unmarked[name] += in_present_rows
            labels = None if source.labels is None else source.labels[row]
            try:
                writer.add(clip, align(clip, record, step), labels)
            except MienError as error:
                raise MienError(f"Clip {clip.id!r} (number {row + 1}): {error}") from error
        writer.finish(name=source.name, step=step, recipe=recipe, missing_values=missing)
    for name, count in missing.items():
        if unmarked[name] and name not in sparse:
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


def _count_missing(stream: Stream) -> tuple[int, int]:
    finite = np.isfinite(stream.values)
    count = finite.size - int(np.count_nonzero(finite))
    if not count or stream.present is None:
        return count, count
    return count, int(np.count_nonzero(~finite[stream.present]))
