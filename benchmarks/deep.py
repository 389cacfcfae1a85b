"""Builds very deep networks of several kinds, whose layers are small."""

from typing import Any

WIDTH = 16


def _layer(name: str, type_: str, **config: Any) -> dict[str, Any]:
    return {"name": name, "type": type_, "config": config}


_LINEAR = _layer("fc", "Linear", out_features=WIDTH)
_CONV = _layer("conv", "Conv2d", out_channels=WIDTH, kernel_size=3, padding=1)
_RELU, _SUM = _layer("relu", "ReLU"), _layer("sum", "Add")
# Each kind has the shape of its input, and the layers that repeat.
KINDS = {
    "dense": ([WIDTH], [_LINEAR, _RELU]),
    "residual": ([WIDTH], [_layer("norm", "LayerNorm"), _LINEAR, _RELU, _SUM]),
    "convolutions": ([WIDTH, 8, 8], [_CONV, _layer("norm", "BatchNorm2d"), _RELU]),
    "recurrent": ([4, WIDTH], [_layer("lstm", "LSTM", hidden_size=WIDTH), _RELU]),
}


def deep_graph(kind: str, layers: int) -> dict[str, Any]:
    """Returns a model document of about so many layers, each written out."""
    shape, block = KINDS[kind]
    entries = [_layer("input", "Input", shape=shape)]
    for number in range(layers // len(block)):
        before = entries[-1]["name"]
        for each in block:
            wiring = {"inputs": [before, entries[-1]["name"]]} if each["type"] == "Add" else {}
            entries.append({**each, "name": f"{each['name']}{number}", **wiring})
    head = [_layer("flat", "Flatten"), _layer("head", "Linear", out_features=2)]
    return {"format": 1, "layers": entries + head}
