"""Columns of numbers or class names, as a task and its labels."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mien.corpus.clip import Clip
from mien.corpus.stream import Floats
from mien.corpus.task import Kind, Target, Task
from mien.errors import MienError

MAX_CLASSES = 1_000

Column = NDArray[np.float64] | Sequence[str | None]
"""Numbers with NaN where unlabelled, or class names with None."""

_YES_NO = {"yes": 1, "y": 1, "true": 1, "no": 0, "n": 0, "false": 0, None: np.nan}


def encode(columns: Mapping[str, Column], kind: Kind | None = None) -> tuple[Task, Floats]:
    """Numbers are regressed and text is classified, unless `kind` says otherwise."""
    text = [name for name, column in columns.items() if not isinstance(column, np.ndarray)]
    if kind is None and text and len(text) < len(columns):
        number = next(name for name in columns if name not in text)
        raise MienError(
            f"Target {text[0]!r} is text but {number!r} is numbers; prepare a corpus for each, or"
            " pass --task classes."
        )
    kind = kind or ("classes" if text else "regression")
    encoder = {"regression": _values, "classes": _classes, "multilabel": _presence}[kind]
    targets, labels = zip(*(encoder(name, column) for name, column in columns.items()), strict=True)
    with np.errstate(over="ignore"):
        stacked = np.column_stack(labels).astype(np.float32)
    stacked[np.isinf(stacked)] = np.nan
    return Task(kind=kind, targets=targets), stacked


@lru_cache(MAX_CLASSES)
def class_key(name: str) -> str:
    """What the spellings of one class have in common: `Glad.` is `glad`."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def untrained_class(
    task: Task | None, labels: Floats | None, clips: Sequence[Clip]
) -> tuple[int, str] | None:
    """The first clip whose class no training clip has, and that class, for a message."""
    training = np.array([clip.split == "train" for clip in clips], bool)
    if task is None or labels is None or task.kind != "classes" or not training.any():
        return None
    for target, column in zip(task.targets, labels.T, strict=True):
        for row in np.flatnonzero(~np.isin(column, column[training]) & ~np.isnan(column)):
            return int(row), f"class {target.classes[int(column[row])]!r} of {target.name!r}"
    return None


def _values(name: str, column: Column) -> tuple[Target, NDArray[np.float64]]:
    if not isinstance(column, np.ndarray):
        raise MienError(f"Target {name!r} is text and cannot be regressed; use --task classes.")
    known = column[np.isfinite(column)]
    signed = name.casefold() == "sentiment" and (known < 0).any() and (abs(known) <= 3.5).all()
    return Target(name=name, scale="mosi" if signed else None), column


def _presence(name: str, column: Column) -> tuple[Target, NDArray[np.float64]]:
    if isinstance(column, np.ndarray):
        return Target(name=name), column
    answers = [cell and class_key(cell) for cell in column]
    if odd := [answer for answer in answers if answer not in _YES_NO]:
        raise MienError(
            f"Multi-label target {name!r} holds {odd[0]!r}; give each label a column of 0 and 1."
        )
    return Target(name=name), np.array([_YES_NO[answer] for answer in answers], np.float64)


def _classes(name: str, column: Column) -> tuple[Target, NDArray[np.float64]]:
    if isinstance(column, np.ndarray):
        cells = [f"{value:.10g}" if np.isfinite(value) else None for value in column]
        classes = sorted({cell for cell in cells if cell}, key=float)
    else:
        cells = list(column)
        # A class goes by its commonest spelling, which this order puts in last.
        spellings = Counter(" ".join(cell.split()) for cell in cells if cell)
        ranked = sorted(spellings, key=lambda spelling: (spellings[spelling], spelling))
        classes = sorted({class_key(s): s for s in ranked}.values(), key=class_key)
    if not 1 <= len(classes) <= MAX_CLASSES:
        raise MienError(
            f"Target {name!r} has {len(classes)} classes, and mien takes 1 to {MAX_CLASSES:,};"
            " check that --targets names the right column."
        )
    index = {class_key(spelling): position for position, spelling in enumerate(classes)}
    labels = np.array([index[class_key(cell)] if cell else np.nan for cell in cells], np.float64)
    return Target(name=name, classes=tuple(classes)), labels
