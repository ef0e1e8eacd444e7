"""Writes that leave either the whole new result or the untouched old one."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from mien.errors import MienError

PathLike = str | os.PathLike[str]


def cache_folder(name: str) -> Path:
    """A folder of the user's cache, which `MIEN_CACHE` moves."""
    folder = Path(os.environ.get("MIEN_CACHE") or platformdirs.user_cache_dir("mien")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".mien-partial-", dir=path.parent) as scratch:
        yield Path(scratch)


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` once the block has succeeded."""
    if path.is_dir():
        raise MienError(f"{path} is a folder; name a file to write.")
    with _scratch_beside(path) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(path)


def check_replaceable(path: Path, marker: str) -> None:
    """Refuse a path that is neither new, empty, nor an earlier result with the file `marker`."""
    if not path.exists() or (path / marker).is_file():
        return
    if not path.is_dir() or any(path.iterdir()):
        raise MienError(f"{path} already holds something else; choose another output path.")


@contextmanager
def replacing_folder(path: Path, marker: str) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `path` once the block has succeeded."""
    check_replaceable(path, marker)
    path = path.resolve()
    with _scratch_beside(path) as scratch:
        (scratch / "new").mkdir()
        yield scratch / "new"
        if path.exists():
            shutil.move(path, scratch / "old")
        (scratch / "new").rename(path)
