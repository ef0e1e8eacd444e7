"""The fault of one recording, as opposed to one that all recordings would meet."""

from mien.errors import MienError


class BrokenRecordingError(MienError):
    """A file, or a stretch of it, gives no features. Work on the others can go on."""
