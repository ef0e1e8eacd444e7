"""A finished run in its file. Predictions stay there, so memory does not grow with the runs."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from mien.evaluation.runs import Outcome, Record
from mien.files import replacing_file


@dataclass(frozen=True)
class Kept:
    path: Path
    record: Record
    columns: list[str]
    """Of the predictions."""

    @classmethod
    def save(cls, outcome: Outcome, path: Path) -> Self:
        table = outcome.predictions
        numeric = set(table.select_dtypes("number"))
        columns = [np.asarray(table[name], None if name in numeric else str) for name in table]
        with replacing_file(path) as scratch:
            names = np.array(table.columns, str)
            np.savez(scratch, *columns, names=names, record=outcome.record.model_dump_json())
        return cls(path, outcome.record, names.tolist())

    @classmethod
    def find(cls, path: Path) -> Self | None:
        """None if the file is missing or damaged, so that the run is made again."""
        try:
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():
                    return None
            with np.load(path) as arrays:
                record = Record.model_validate_json(str(arrays["record"]))
                kept = cls(path, record, arrays["names"].tolist())
                return kept if len(arrays) == len(kept.columns) + 2 else None
        except Exception:  # zipfile has another exception for nearly every altered byte.
            return None

    def predictions(self) -> pd.DataFrame:
        with np.load(self.path) as arrays:
            return pd.DataFrame({name: arrays[f"arr_{i}"] for i, name in enumerate(self.columns)})
