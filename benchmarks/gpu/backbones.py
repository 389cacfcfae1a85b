"""The pretrained transformers as cases, with random weights: at their own sizes, and tiny."""

from typing import Any

from app.pretrained.backbones import BACKBONES, Transformer
from benchmarks.gpu.cases import Case
from engine.document import Binding

TOKENS, CLASSES = 64, 10
NAMES = [name for name, backbone in BACKBONES.items() if isinstance(backbone, Transformer)]
_TINY = {"width": 32, "depth": 2, "heads": 2, "hidden": 48, "vocabulary": 50, "positions": 16, "padding": 0}
_TINY_IMAGES = {"patch": 4, "grid": 3}


def fine_tuned(name: str, *, is_tiny: bool = False, lora: dict[str, int] | None = None) -> Case:
    """Returns the case of training all of a backbone, or else adapters in its encoder and a head."""
    backbone = BACKBONES[name]
    graph: dict[str, Any] = backbone.with_new_head(8) if is_tiny else backbone.with_new_head()
    for layer in graph["layers"]:
        if lora is None:
            layer.pop("frozen", None)
        elif layer["name"] == "encoder":
            layer["lora"] = lora
    if is_tiny:
        graph["args"] |= {key: size for key, size in (_TINY | _TINY_IMAGES).items() if key in graph["args"]}
    inputs = {"text": (8 if is_tiny else TOKENS,)} if backbone.takes == "text" else {}
    binding = Binding(inputs, {"head": CLASSES}, dict.fromkeys(inputs, graph["args"].get("vocabulary", 0)))
    return Case(graph, 4 if is_tiny else 32, binding)
