"""Labels from the user's table or its `annotations` files, with several raters averaged."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mien.corpus.labels import Column
from mien.corpus.stream import Layout, Seconds, Stream
from mien.corpus.task import Kind, Target, Task
from mien.errors import MienError
from mien.formats.tables import Table, column_key
from mien.formats.timed_rows import in_time, read_timed_table, row_times, value_columns

logger = logging.getLogger(__name__)

_RATER = r"(?:rater|annotator|coder|judge|observer)[ ._-]?(?:\d+|[a-z])|(?:r|ff|fm)[ ._-]?\d+"
# Only a rater's mark: `arousal_std` and `arousal_z` are not ratings.
_AFTER_TARGET = rf":.+|[ ._-]?(?:{_RATER}|\d+)|[ ._-][a-j]"
_UNLABELLED = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
"""As R, Excel and databases write an empty cell. `none` may well be a class."""


def frame_task(targets: Sequence[str], kind: Kind | None) -> Task:
    if kind not in (None, "regression"):
        raise MienError("Ratings over time can only be regressed; leave --task out.")
    named = tuple(Target(name=name) for name in targets)
    return Task(kind="regression", targets=named, resolution="frame")


def read_ratings(path: Path, targets: Sequence[str]) -> Stream:
    """A table of times and ratings. For a single target, the columns may name only the raters."""
    table = read_timed_table(path)
    if (times := row_times(table)) is None:
        raise MienError(f"{path} has no `time` column; add one, in seconds.")
    if not len(table):
        logger.warning("%s has no rows, so its clip is unlabelled.", path)
    order, clock = in_time(table, times)
    columns = value_columns(table)
    only_raters = len(targets) == 1 and all(re.fullmatch(_RATER, column_key(c)) for c in columns)
    curves = []
    for target in targets:
        if not (raters := columns if only_raters else rater_columns(table, target)):
            raise MienError(
                f"{path} has no ratings of {target!r} among {columns[:12]}; correct --targets, or"
                f" name each rater's column `{target}:NAME`."
            )
        curves.append(_mean(table, raters))
    with np.errstate(over="ignore"):
        rows = np.column_stack(curves)[order].astype(np.float32)
    return Stream(Layout(columns=tuple(targets)), rows, clock)


def rater_columns(table: Table, target: str) -> list[str]:
    """The column named `target`, or else its raters', such as `arousal_1` or `arousal:ann`."""
    if target in table:
        return [table.header(target)]
    key = re.escape(column_key(target))
    pattern = re.compile(rf"{key}(?:{_AFTER_TARGET})|(?:{_RATER})[ ._:-]{key}")
    return [name for name in table.columns if pattern.fullmatch(column_key(name))]


def label_column(table: Table, target: str, kind: Kind | None) -> Column:
    """One label for each row of the user's table."""
    first, *others = raters = rater_columns(table, target) or [table.header(target)]
    if others and (kind == "classes" or not table.holds_numbers(first)):
        raise MienError(
            f"{table.path}: the classes in {raters} cannot be averaged; add a column {target!r}"
            " with the class that the raters agree on."
        )
    if others or kind == "regression":
        return _mean(table, raters)
    if not table.holds_numbers(first):
        return _class_names(table, first)
    try:
        return table.numbers(first)
    except MienError:
        if kind != "classes":
            raise
        return _class_names(table, first)


def _class_names(table: Table, column: str) -> list[str | None]:
    cells = table.text(column)
    if marks := [cell for cell in cells if cell in _UNLABELLED]:
        logger.warning(
            "%d cells of %r, such as %r, count as unlabelled; if that is a class, rename it.",
            len(marks),
            column,
            marks[0],
        )
    return [None if cell in _UNLABELLED else cell for cell in cells]


def _mean(table: Table, raters: Sequence[str]) -> Seconds:
    """The mean over those who rated each row."""
    ratings = np.ma.masked_invalid([table.numbers(column) for column in raters])
    return np.asarray(ratings.mean(axis=0).filled(np.nan))
