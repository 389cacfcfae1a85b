"""Takes LoRA out of a document, which leaves the plain model that merged weights belong to."""

from typing import Any

from engine.document.syntax import read_document
from engine.layers.lora import SUFFIXES


def has_lora(graph: Any) -> bool:
    document = read_document(graph)
    definitions = (document.model, *document.blocks.values())
    return any(entry.lora is not None for each in definitions for entry in each.entries.values())


def without_lora(graph: dict[str, Any]) -> dict[str, Any]:
    """Returns a valid document, or one of its blocks, with no adapters."""
    plain = graph | {"layers": [_plain(layer) for layer in graph["layers"]]}
    if "blocks" in graph:
        plain["blocks"] = {name: without_lora(block) for name, block in graph["blocks"].items()}
    return plain


def _plain(layer: dict[str, Any]) -> dict[str, Any]:
    plain = {key: value for key, value in layer.items() if key != "lora"}
    if names := layer.get("param_names"):
        plain["param_names"] = {key: name for key, name in names.items() if not key.endswith(SUFFIXES)}
    return plain
