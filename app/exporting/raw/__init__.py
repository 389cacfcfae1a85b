"""Writes a checkpoint as one ONNX file that takes raw input and gives predictions."""
