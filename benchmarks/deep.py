"""Builds very deep networks of several kinds, whose layers are small."""

from typing import Any

WIDTH = 16


def _layer(name: str, type_: str, **config: Any) -> dict[str, Any]:
    return {"name": name, "type": type_, "config": config}


_LINEAR = _layer("fc", "Linear", out_features=WIDTH)
_CONV = _layer("conv", "Conv2d", out_channels=WIDTH, kernel_size=3, padding=1)
_RELU, _SUM = _layer("relu", "ReLU"), {"name": "sum", "type": "Add", "inputs": ["x", "relu"]}
# Each kind has the shape of its input, and the layers that repeat.
KINDS = {
    "dense": ([WIDTH], [_LINEAR, _RELU]),
    "residual": ([WIDTH], [_layer("norm", "LayerNorm"), _LINEAR, _RELU, _SUM]),
    "convolutions": ([WIDTH, 8, 8], [_CONV, _layer("norm", "BatchNorm2d"), _RELU]),
}


def deep_graph(kind: str, layers: int) -> dict[str, Any]:
    """Returns a model document of about so many layers, besides the Inputs of its blocks."""
    shape, block = KINDS[kind]
    return {
        "format": 1,
        "layers": [
            _layer("input", "Input", shape=shape),
            {"name": "body", "type": "Block", "repeat": layers // len(block)},
            _layer("flat", "Flatten"),
            _layer("head", "Linear", out_features=2),
        ],
        "blocks": {"Block": {"layers": [_layer("x", "Input"), *block]}},
    }
