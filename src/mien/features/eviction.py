"""Forgetting cached features. They describe people, and can be made again."""

import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

HOUR = 3600.0
KEPT_FOR = 7 * 24 * HOUR
MOST_BYTES = 10**10
# A command that is still running reads its entries back, however large they are.
_IN_USE_FOR = 24 * HOUR

# MIEN_CACHE may name a folder that holds the user's own files too.
_ENTRY = re.compile(r"[0-9a-f]{40}\.(npy|\w+\.npz)")


def mark_used(files: Iterable[Path]) -> None:
    """Many file systems do not record reads, so an entry's age counts from its last touch."""
    for file in files:
        with suppress(OSError):
            os.utime(file)


def evict(folder: Path) -> None:
    """Delete stale entries, and the least recently used of too many. It looks once an hour."""
    now, stamp = time.time(), folder / ".evicted"
    with suppress(OSError):  # The cache may be another user's.
        if stamp.exists() and abs(now - stamp.stat().st_mtime) < HOUR:
            return
        stamp.touch()
        size = 0
        for used, length, file in sorted(_entries(folder), reverse=True):
            size += length
            if now - used > (KEPT_FOR if size <= MOST_BYTES else _IN_USE_FOR):
                file.unlink(missing_ok=True)


def _entries(folder: Path) -> Iterable[tuple[float, int, Path]]:
    for file in folder.iterdir():
        with suppress(FileNotFoundError):
            if _ENTRY.fullmatch(file.name):
                status = file.stat()
                yield status.st_mtime, status.st_size, file
