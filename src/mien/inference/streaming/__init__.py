"""Predictions for frames as they arrive."""

from mien.inference.streaming.live import LiveModel, Row, check_streams

__all__ = ["LiveModel", "Row", "check_streams"]
