"""Features of one face, from a video or from a user's own landmarks."""

from mien.features.face.descriptors import DEFAULT_FACE, FACE_SETS, face_extractor
from mien.features.face.tracks import landmark_stream

__all__ = ["DEFAULT_FACE", "FACE_SETS", "face_extractor", "landmark_stream"]
