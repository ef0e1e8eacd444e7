"""What every reader checks before it trusts a file, and what it says if reading fails."""

import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mien.errors import MienError

MAX_ARRAY_BYTES = 16 << 30
"""One array that is read whole. The largest published one, MOSEI's unaligned audio, is 5 GB."""
MAX_EXPANSION = 1_000
"""How many times its size on disk a compressed file may hold, once that is above 256 MB."""
MAX_TEXT_BYTES = 2 << 30
"""A table, ARFF file or TextGrid, which is read whole."""
_ALWAYS_ALLOWED = 256 << 20


def check_file(path: Path) -> None:
    if not path.is_file():
        raise MienError(f"There is no file {path}; check the path.")


def check_text(path: Path) -> None:
    check_file(path)
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise MienError(
            f"{path} is past the limit of {MAX_TEXT_BYTES >> 30} GiB for a text file; split it, or"
            " save its numbers as .npy."
        )


def check_array(path: Path, shape: Sequence[int], item_size: int) -> None:
    """Refuse an array, before it is allocated, that `path` claims but could not sensibly hold."""
    _check_claim(path, math.prod(shape) * item_size, MAX_ARRAY_BYTES)


def open_archive(path: Path) -> zipfile.ZipFile:
    """A zip archive, unless it would expand beyond reason."""
    check_file(path)
    with reading(path, "an archive"):
        archive = zipfile.ZipFile(path)
    _check_claim(path, sum(member.file_size for member in archive.infolist()), math.inf)
    return archive


def _check_claim(path: Path, claimed: int, most: float) -> None:
    if claimed <= _ALWAYS_ALLOWED:
        return
    limit = min(most, max(_ALWAYS_ALLOWED, MAX_EXPANSION * path.stat().st_size))
    if claimed > limit:
        raise MienError(
            f"{path} claims {claimed / 1e9:.1f} GB of data, past the limit of {limit / 1e9:.1f} GB"
            " for a file of its size; check that it is whole, or split it."
        )


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file into a message that names the file."""
    try:
        yield
    except MienError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise MienError(f"{path} cannot be read as {kind} ({cause}); check the file.") from error
