"""A model as PyTorch source. PyTorch itself is never imported."""

from engine.formats.pytorch.source import PytorchSource, pytorch_source

__all__ = ["PytorchSource", "pytorch_source"]
