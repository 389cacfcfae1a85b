"""Finds the stored tensors of layers that were renamed, grouped or ungrouped since."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import accumulate
from typing import Any, TypeVar

from engine.document.syntax import read_document
from engine.layers.layer import join
from engine.layers.network import Network

T = TypeVar("T")


def has_origins(graph: Any) -> bool:
    document = read_document(graph)
    definitions = (document.model, *document.blocks.values())
    return any(entry.origin is not None for each in definitions for entry in each.entries.values())


def tensor_origins(network: Network) -> dict[str, str]:
    """Returns, for each tensor's name, the name that it had before any layer moved."""
    origins = {
        join(path, name): origin
        for path, layer in network.named_layers()
        if isinstance(layer, Network)
        for name, origin in layer.origins.items()
    }

    def origin_of(path: str) -> str:
        parts = path.split(".")
        steps = (
            origins.get(prefix, part) for prefix, part in zip(accumulate(parts, join), parts, strict=True)
        )
        return ".".join(step for step in steps if step)

    return {name: state.name or origin_of(name) for name, state in network.named_states().items()}


def tensor_renames(
    origins: Mapping[str, str], stored: Mapping[str, str], *, is_same_model: bool
) -> dict[str, str]:
    """Returns the stored tensors that load under another name. Both sides are given as `tensor_origins`.

    A model's versions agree on origins. Another model's origins count only where its names agree too.
    """
    if not is_same_model:
        stored = {name: origin if origins.get(name) == origin else name for name, origin in stored.items()}
    waiting = defaultdict(list)
    for name in _moved_first(stored):
        waiting[stored[name]].append(name)
    pairs = {waiting[origins[name]].pop(0): name for name in _moved_first(origins) if waiting[origins[name]]}
    taken = set(pairs.values())
    # What is left goes by its name, unless that is now another tensor's.
    displaced = {name: f"{name} (replaced)" for name in stored if name in taken and name not in pairs}
    return {old: new for old, new in pairs.items() if old != new} | displaced


def renamed(tensors: Mapping[str, T], renames: Mapping[str, str]) -> dict[str, T]:
    return {renames.get(name, name): tensor for name, tensor in tensors.items()}


def _moved_first(origins: Mapping[str, str]) -> Collection[str]:
    """Returns the names, moved ones first: of two with one origin, the unmoved one took a freed name."""
    return sorted(origins, key=lambda name: origins[name] == name)
