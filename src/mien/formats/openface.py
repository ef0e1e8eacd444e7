"""OpenFace's CSV. `success` says whether a frame has a face, and `confidence` how reliably."""

import logging
import re
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

import numpy as np

from mien.corpus.stream import Layout, Stream
from mien.errors import MienError
from mien.formats.tables import Table, column_key
from mien.formats.timed_rows import table_stream

logger = logging.getLogger(__name__)

_NO_FEATURES = {"frame", "face_id", "timestamp", "confidence", "success"}


def from_table(table: Table) -> Stream:
    path, cells = table.path, {column_name(name): own for name, own in table.cells.items()}
    if not len(table) or len(cells) < len(table.cells):
        raise MienError(f"{path} has no frames, or a column twice; run OpenFace again.")
    table = replace(table, cells=cells)
    if "face_id" in table and len(set(table.seconds("timestamp"))) < len(table):
        faces = table.numbers("face_id")
        ids, counts = np.unique(faces, return_counts=True)
        if len(ids) > 1:
            main = ids[counts.argmax()]
            logger.warning(
                "%s has %d faces; mien takes face %g, the most seen.", path, len(ids), main
            )
            table = table.rows(faces == main)
    times = table.seconds("timestamp")
    # A sequence of images has zero for every time.
    return flagged(table_stream(table, table.columns, times if times.any() else None), path)


def column_name(header: str) -> str:
    """OpenFace tells a landmark's `X_0` in space from its `x_0` in the picture by case alone."""
    return column_key(re.sub(r"(?<![^\s_])([XYZ])(?=_\d+\s*$)", r"\g<1>3d", header))


def has_flags(columns: Container[str]) -> bool:
    return "success" in columns and "confidence" in columns


def flagged(stream: Stream, path: Path) -> Stream:
    """From all of OpenFace's columns: the features, with their presence and reliability."""
    names = stream.layout.columns
    kept = [position for position, name in enumerate(names) if name not in _NO_FEATURES]
    layout = Layout(columns=tuple(names[position] for position in kept))
    success, confidence = (stream.values[:, names.index(n)] for n in ("success", "confidence"))
    features = Stream(layout, stream.values[:, kept], stream.intervals, success > 0)
    return features.trusted(confidence.clip(0, 1), f"`confidence` in {path}")
