"""Many recordings to cached features, in parallel."""

from collections.abc import Callable, Generator, Sequence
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
from mien.files import PathLike
from mien.jobs import WorkerDiedError, count_workers, map_jobs
from mien.progress import track

# Each worker holds its own Whisper, of about a gigabyte.
_MOST_TRANSCRIBERS = 6


@dataclass(frozen=True)
class Resources:
    """Where extraction runs and finds its models. None of it belongs in a recipe."""

    jobs: int | None = None
    cluster: str | None = None
    face_models: PathLike | None = None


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
    models = resources.face_models
    fill = partial(_fill, None if models is None else Path(models).absolute())
    rows, entries = list(pending), list(pending.values())
    with closing(_spread(fill, entries, resources)) as results:
        for index, error in track(results, "Extracting", len(entries)):
            if error is not None:
                outcomes[rows[index]] = _blame(entries[index].clip, error)
    return outcomes


def _digest(path: str) -> str | BrokenRecordingError:
    if not Path(path).is_file():
        return BrokenRecordingError(f"There is no file {path}; name a file on this machine.")
    try:
        return content_digest(Path(path))
    except OSError as error:
        return BrokenRecordingError(f"{path} cannot be read ({error.strerror}); check the file.")


def _spread(
    fill: Callable[[Entry], None], entries: Sequence[Entry], resources: Resources
) -> Generator[tuple[int, Exception | None], None, None]:
    """Cores that are left over go to Whisper. The other extractors gain nothing from threads."""
    jobs, threads = resources.jobs, 1
    transcribes = any(entry.recipe.whisper and not entry.clip.transcript for entry in entries)
    if transcribes and jobs is None and resources.cluster is None:
        cores = count_workers(None)
        jobs = min(cores, len(entries), _MOST_TRANSCRIBERS)
        threads = cores // jobs
    return map_jobs(fill, entries, jobs=jobs, threads=threads, cluster=resources.cluster)


def _blame(clip: Clip, error: Exception) -> BrokenRecordingError:
    """A fault that every file would meet, such as a wrong model's name, is raised instead."""
    if isinstance(error, BrokenRecordingError):
        return error
    if isinstance(error, WorkerDiedError):
        return BrokenRecordingError(f"{clip.media}: {error}")
    if isinstance(error, MienError):
        raise error
    return BrokenRecordingError(f"{clip.media} could not be extracted: {error!r}.")


def _fill(face_models: Path | None, entry: Entry) -> None:
    from mien.features.recording import extract_recording

    entry.write(extract_recording(entry.clip, entry.recipe, face_models))
