"""Changes one layer of a model document, and keeps the others connected. Drafts may be faulty."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from app.errors import Conflict, NotFound
from engine.document.syntax import INPUTLESS_TYPES
from engine.errors import suggest

Json = dict[str, Any]


def find_layer(graph: Json, name: str) -> Json:
    layers = _layers(graph)
    return layers[_index(layers, name)]


def add_layer(graph: Json, layer: Json) -> Json:
    layers = _layers(graph)
    _check_free(layers, layer["name"])
    return {**graph, "layers": [*layers, layer]}


def change_layer(graph: Json, name: str, changes: Json) -> Json:
    """Merges `changes` as a JSON Merge Patch. A new name is followed by all that refers to the layer."""
    graph = deepcopy(graph)
    layers = _layers(graph)
    index = _index(layers, name)
    if (new_name := changes.get("name", name)) != name:
        _check_free(layers, new_name)
        _redirect(graph, name, lambda reference: [new_name + reference.removeprefix(name)])
        for layer in layers:
            if layer.get("share") == name:
                layer["share"] = new_name
    layers[index] = _merged(layers[index], changes)
    return graph


def remove_layer(graph: Json, name: str) -> Json:
    """Removes a layer. What read it reads its input instead, if it had just one, or else loses that input."""
    graph = deepcopy(graph)
    layers = _layers(graph)
    index = _index(layers, name)
    inputs = _inputs(layers, index)
    bridge = inputs if len(inputs) == 1 else []
    _hand_over(layers.pop(index), layers)
    implicit = (
        index < len(layers)
        and "inputs" not in layers[index]
        and layers[index].get("type") not in INPUTLESS_TYPES
    )
    if implicit and _inputs(layers, index) != bridge:
        layers[index]["inputs"] = bridge
    _redirect(graph, name, lambda _: bridge)
    if isinstance(outputs := graph.get("outputs"), list):
        graph["outputs"] = [link for place, link in enumerate(outputs) if link not in outputs[:place]]
    return graph


def remove_branch(graph: Json, name: str) -> Json:
    """Removes a layer, all that only it feeds, and a Concat that this leaves with nothing to join."""
    layers = _layers(graph)
    readers = [
        each["name"]
        for index, each in enumerate(layers)
        if any(str(link).partition(":")[0] == name for link in _inputs(layers, index))
    ]
    graph = remove_layer(graph, name)
    for reader in readers:
        layers = _layers(graph)
        if all(each["name"] != reader for each in layers):  # It went with an earlier reader.
            continue
        index = _index(layers, reader)
        if not (inputs := _inputs(layers, index)):
            graph = remove_branch(graph, reader)
        elif layers[index].get("type") == "Concat" and len(inputs) == 1:
            graph = remove_layer(graph, reader)
    return graph


def _hand_over(removed: Json, layers: list[Json]) -> None:
    """The first layer that shared the removed one's weights owns them from now on."""
    if sharers := [layer for layer in layers if layer.get("share") == removed["name"]]:
        heir, *others = sharers
        del heir["share"]
        heir.update({key: removed[key] for key in ("param_names",) if key in removed})
        for layer in others:
            layer["share"] = heir.get("name")


def _layers(graph: Json) -> list[Json]:
    layers = graph.get("layers", [])
    if not isinstance(layers, list) or not all(isinstance(layer, dict) for layer in layers):
        raise Conflict("This model's `layers` is not a list of layers. Replace the whole graph with PUT.")
    return layers


def _index(layers: list[Json], name: str) -> int:
    names = [layer.get("name") for layer in layers]
    if name not in names and (outer := name.partition(".")[0]) in names:
        raise NotFound(
            f"`{name}` would be inside `{outer}`, and these routes reach only the model's own layers. "
            "To change a block, replace the whole graph with PUT."
        )
    if name not in names:
        raise NotFound(f"The model has no layer `{name}`. {suggest(name, map(str, names))}")
    return names.index(name)


def _check_free(layers: list[Json], name: str) -> None:
    if any(layer.get("name") == name for layer in layers):
        raise Conflict(f"The model already has a layer `{name}`.")


def _inputs(layers: list[Json], index: int) -> list[Any]:
    layer = layers[index]
    if isinstance(layer.get("inputs"), list):
        return list(layer["inputs"])
    return [] if index == 0 or layer.get("type") in INPUTLESS_TYPES else [layers[index - 1].get("name")]


def _redirect(graph: Json, name: str, replacement: Callable[[str], list[Any]]) -> None:
    for owner, key in [(graph, "outputs"), *((layer, "inputs") for layer in _layers(graph))]:
        if isinstance(references := owner.get(key), list):
            owner[key] = [
                new
                for old in references
                for new in (
                    replacement(old) if isinstance(old, str) and old.partition(":")[0] == name else [old]
                )
            ]


def _merged(base: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merged(merged.get(key), value)
    return merged
