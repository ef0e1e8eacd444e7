"""The locked folder in which a result is made, beside its place.

If its writer is killed, the next one to come by finds the lock free, and tidies up. The folder
holds `new` while the result is made, `ready` once its files may move out one by one, and `old`
while a whole folder is being exchanged.
"""

import errno
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from mien.errors import MienError

REPORT = "report.html"
"""It describes the result beside it, and goes when that is replaced."""

_SCRATCH = ".mien-partial-"
_SECONDS_TO_LOCK = 60


@contextmanager
def scratch_in(folder: Path, result: Path) -> Iterator[Path]:
    """A hidden folder to make `result` in, under `new`. If its writer is killed, see `recover`."""
    check_writable(folder / _SCRATCH)
    with needing_room(result):
        folder.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=folder))
        try:
            with FileLock(scratch / "lock"):
                (scratch / "new").mkdir()
                try:
                    yield scratch
                finally:
                    _settle(scratch)
        finally:
            if not (scratch / "old").exists() and not (scratch / "ready").exists():
                shutil.rmtree(scratch, ignore_errors=True)


def recover(folder: Path) -> None:
    """Tidy up after the writers that were killed in `folder`."""
    for scratch in folder.glob(f"{_SCRATCH}*"):
        with suppress(OSError):  # It is in use, or already gone.
            if _may_be_abandoned(scratch):
                with FileLock(scratch / "lock", timeout=0):
                    _settle(scratch)
                shutil.rmtree(scratch)


def _may_be_abandoned(scratch: Path) -> bool:
    """Never another user's or a link, through which other files could be moved."""
    status, user = scratch.lstat(), 0 if sys.platform == "win32" else os.getuid()
    folders = scratch, scratch / "old", scratch / "ready"
    if status.st_uid != user or any(folder.is_symlink() for folder in folders):
        return False
    # A writer that has made nothing yet may be about to take the lock.
    return bool(names_in(scratch) - {"lock"}) or time.time() - status.st_mtime > _SECONDS_TO_LOCK


def _settle(scratch: Path) -> None:
    """Finish a replacement that stopped halfway, or undo it if the new folder is not in place."""
    if (scratch / "ready").exists():
        (scratch.parent / REPORT).unlink(missing_ok=True)
        for name in names_in(scratch / "ready"):
            (scratch / "ready" / name).replace(scratch.parent / name)
        (scratch / "ready").rename(scratch / "done")
    if not (scratch / "old").exists():
        return
    for old in (scratch / "old").iterdir():
        path = scratch.parent / old.name
        if (scratch / "new").exists():
            old.rename(path)
            continue
        for name in set(json.loads((scratch / "kept").read_text())) & names_in(old):
            (old / name).rename(path / name)
    (scratch / "old").rename(scratch / "done")


@contextmanager
def needing_room(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise MienError(
            f"There is no room to write {path} ({error.strerror}); free some, or use another disk."
        ) from error


def check_writable(path: Path) -> None:
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise MienError(f"{folder} is not a folder that you can write in; choose another path.")


def names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()}
