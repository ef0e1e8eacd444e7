"""A model as one ONNX file, from raw features to `predict`'s numbers."""

from mien.inference.export.writing import write_onnx

__all__ = ["write_onnx"]
