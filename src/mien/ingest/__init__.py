"""From a source to a stored corpus: read, extract, align, split."""

from mien.ingest.preparation import prepare
from mien.ingest.tables import extract

__all__ = ["extract", "prepare"]
