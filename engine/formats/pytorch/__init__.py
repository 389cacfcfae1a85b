"""Writes a model as PyTorch source. PyTorch itself is never imported."""

from engine.formats.pytorch.source import PytorchExport, pytorch_source

__all__ = ["PytorchExport", "pytorch_source"]
