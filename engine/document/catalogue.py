"""What a person can start from: the layer types and the templates."""

import json
from importlib import resources
from typing import Any

from engine.layers.standard import LAYER_TYPES

FAMILIES = (
    "Input",
    "Dense",
    "Convolution",
    "Pooling",
    "Activation",
    "Normalization",
    "Regularization",
    "Shape",
    "Merge",
)
TEMPLATES = {
    "table-mlp": ("Table network", "Two hidden layers for rows of numbers and categories."),
    "small-cnn": ("Small CNN", "Two convolutions and a dense head, for small pictures such as digits."),
    "resnet-20": ("ResNet-20", "A residual network for pictures of about 32×32."),
}


def catalogue() -> list[dict[str, Any]]:
    """In the order of a palette."""
    return [
        kind.describe() for kind in sorted(LAYER_TYPES.values(), key=lambda kind: FAMILIES.index(kind.family))
    ]


def templates() -> list[dict[str, Any]]:
    folder = resources.files("engine.document") / "templates"
    return [
        {
            "name": name,
            "title": title,
            "description": text,
            "graph": json.loads((folder / f"{name}.json").read_bytes()),
        }
        for name, (title, text) in TEMPLATES.items()
    ]
