"""Chooses the precision that a job has when it asks for none."""

from collections.abc import Collection

from engine.kernels.dtypes import Precision
from engine.layers.layer import Layer
from engine.layers.recurrent import Recurrent
from engine.layers.standard import StandardLayer


def default_precision(network: Layer, offered: Collection[Precision]) -> Precision:
    """Returns the precision closest to PyTorch's: tf32 for convolutions and recurrences, else fp32."""
    uses_cudnn = any(
        isinstance(layer, Recurrent) or (isinstance(layer, StandardLayer) and layer.family == "Convolution")
        for _, layer in network.named_layers()
    )
    return "tf32" if uses_cudnn and "tf32" in offered else "fp32"
