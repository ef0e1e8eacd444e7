"""Many recordings to cached features, in parallel."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mien.corpus.clip import Clip
from mien.errors import MienError
from mien.features.broken import BrokenRecordingError
from mien.features.cache import Entry, content_digest
from mien.features.recipe import Recipe
from mien.jobs import WorkerDiedError, count_workers, map_jobs
from mien.progress import track

# Each worker holds its own Whisper, of about a gigabyte.
_MOST_TRANSCRIBERS = 6


@dataclass(frozen=True)
class Resources:
    """Where extraction runs and finds its models. None of it belongs in a recipe."""

    jobs: int | None = None
    cluster: str | None = None
    face_models: Path | None = None


def extract_clips(
    clips: Sequence[Clip], recipe: Recipe, resources: Resources
) -> list[Entry | BrokenRecordingError]:
    """Fill the cache for clips that have `media`, and return each one's entry or its fault."""
    paths = list(dict.fromkeys(str(clip.media) for clip in clips))
    with ThreadPoolExecutor(4) as pool:
        found = track(pool.map(_digest, paths), "Checking files", len(paths))
        digests = dict(zip(paths, found, strict=True))
    outcomes = [
        Entry.of(clip, recipe, digest) if isinstance(digest, str) else digest
        for clip in clips
        for digest in [digests[str(clip.media)]]
    ]
    pending = {
        row: missing
        for row, entry in enumerate(outcomes)
        if isinstance(entry, Entry) and (missing := entry.missing()).files
    }
    for row, fault in _fill_all(pending, resources):
        outcomes[row] = fault
    return outcomes


def _digest(path: str) -> str | BrokenRecordingError:
    if not Path(path).is_file():
        return BrokenRecordingError(f"There is no file {path}; name a file on this machine.")
    try:
        return content_digest(Path(path))
    except OSError as error:
        return BrokenRecordingError(f"{path} cannot be read ({error.strerror}); check the file.")


def _fill_all(
    entries: dict[int, Entry], resources: Resources
) -> Iterator[tuple[int, BrokenRecordingError]]:
    """Yield the rows that fail. A fault that all would meet, such as a wrong model, is raised."""
    if not entries:
        return
    rows, items = list(entries), list(entries.values())
    jobs, threads = resources.jobs, 1
    if jobs is None and resources.cluster is None:
        transcribes = any(item.recipe.whisper and item.clip.transcript is None for item in items)
        cores = count_workers(None)
        jobs = min(cores, len(items), _MOST_TRANSCRIBERS if transcribes else cores)
        threads = cores // jobs
    fill = partial(_fill, resources.face_models)
    results = map_jobs(fill, items, jobs=jobs, threads=threads, cluster=resources.cluster)
    with closing(results):
        for index, error in track(results, "Extracting", len(items)):
            if isinstance(error, BrokenRecordingError):
                yield rows[index], error
            elif isinstance(error, MienError) and not isinstance(error, WorkerDiedError):
                raise error
            elif error is not None:
                cause = error if isinstance(error, MienError) else f"{error!r}; please report it."
                yield (
                    rows[index],
                    BrokenRecordingError(f"{items[index].clip.media} failed: {cause}"),
                )


def _fill(face_models: Path | None, entry: Entry) -> None:
    from mien.features.recording import extract_recording

    entry.write(extract_recording(entry.clip, entry.recipe, face_models))
