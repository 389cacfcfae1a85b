"""Writes a model as an ONNX file. Importing this loads `onnx`."""

from engine.formats.onnx_export.model import write_onnx

__all__ = ["write_onnx"]
