"""From a source to a stored corpus: read, extract, align, split."""

from mien.ingest.preparation import prepare

__all__ = ["prepare"]
