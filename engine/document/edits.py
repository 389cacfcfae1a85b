"""Makes changes to a document as JSON Patch. An implicit link is spelt out wherever it could shift."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from engine.document.report import Patch
from engine.document.syntax import Definition, Entry
from engine.layers.network import Link

NewLayer = tuple[str, dict[str, Any]]  # a type and its config


def put(pointer: str, value: Any) -> Patch:
    return [{"op": "add", "path": pointer, "value": value}]


def pointer_to(holder: str, key: str) -> str:
    return f"{holder}/{key.replace('~', '~0').replace('/', '~1')}"


def configure(entry: Entry, changes: Mapping[str, Any]) -> Patch:
    """Returns a patch that changes an entry's settings. None takes a setting out."""
    config = {
        key: value
        for key, value in {**entry.config, **changes}.items()
        if value is not None or key not in changes
    }
    return put(f"{entry.pointer}/config", config)


def connect(entry: Entry, links: Sequence[Link]) -> Patch:
    return put(f"{entry.pointer}/inputs", [str(link) for link in links])


def free_name(definition: Definition, wanted: str, also_taken: Sequence[str] = ()) -> str:
    names = (wanted[:90] + (str(number) if number > 1 else "") for number in itertools.count(1))
    return next(name for name in names if name not in definition.entries and name not in also_taken)


def insert_before(entry: Entry, layers: Mapping[int, Sequence[NewLayer]]) -> Patch:
    """Puts layers on the way into some of an entry's inputs, which are given by number."""
    links, added = list(entry.inputs), list[dict[str, Any]]()
    for slot, chain in layers.items():
        links[slot] = _extend(added, entry.home, links[slot], chain)
    return connect(entry, links) + [step for layer in reversed(added) for step in put(entry.pointer, layer)]


def extend_output(definition: Definition, output: str, layers: Sequence[NewLayer]) -> Patch:
    old, added = next(link for link in definition.outputs if str(link) == output), list[dict[str, Any]]()
    new = _extend(added, definition, old, layers)
    patch = [step for layer in added for step in put(f"{definition.pointer}/layers/-", layer)]
    outputs = [str(new if link == old else link) for link in definition.outputs]
    return patch + (put(f"{definition.pointer}/outputs", outputs) if definition.lists_outputs else [])


def remove(entry: Entry) -> Patch:
    """Returns a patch that removes an entry, whose readers take its first input instead."""
    definition, patch = entry.home, []

    def bypassing(links: Sequence[Link]) -> list[Link]:
        return [entry.inputs[0] if link.layer == entry.name and entry.inputs else link for link in links]

    for other in definition.entries.values():
        if other is not entry and bypassing(other.inputs) != other.inputs:
            patch += connect(other, bypassing(other.inputs))
    outputs = [str(link) for link in bypassing(definition.outputs)]
    if (
        definition.lists_outputs
        or outputs != [name for name in definition.entries if name != entry.name][-1:]
    ):
        patch += put(f"{definition.pointer}/outputs", outputs)
    return [*patch, {"op": "remove", "path": entry.pointer}]


def _extend(
    added: list[dict[str, Any]], definition: Definition, source: Link, layers: Sequence[NewLayer]
) -> Link:
    for kind, config in layers:
        name = free_name(definition, kind.lower(), [layer["name"] for layer in added])
        added.append(
            {"name": name, "type": kind, "inputs": [str(source)]} | ({"config": config} if config else {})
        )
        source = Link(name)
    return source


def apply_patch(source: Any, patch: Patch) -> Any:
    """Returns the patched document. It knows the three operations of fixes, and copies only what changes."""
    for step in patch:
        value = step.get("value")
        if step["op"] != "add":
            source, value = _changed(source, _keys(step.get("from") or step["path"]), None, removes=True)
        if step["op"] != "remove":
            source, _ = _changed(source, _keys(step["path"]), value, removes=False)
    return source


def _keys(pointer: str) -> list[str]:
    return [key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:]]


def _changed(holder: Any, keys: list[str], value: Any, *, removes: bool) -> tuple[Any, Any]:
    """Returns the new holder, and what was removed."""
    copy, removed = holder.copy(), None
    key = keys[0] if isinstance(holder, dict) else len(holder) if keys[0] == "-" else int(keys[0])
    if len(keys) > 1:
        copy[key], removed = _changed(holder[key], keys[1:], value, removes=removes)
    elif removes:
        removed = copy.pop(key)
    elif isinstance(copy, list):
        copy.insert(int(key), value)
    else:
        copy[key] = value
    return copy, removed
