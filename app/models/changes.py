"""Says in a line what a version of a model changed. Either version may be a faulty draft."""

from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

MAX_NAMES = 3


def summarise(before: Json | None, after: Json) -> str:
    if before is None:
        return "Created"
    line = "; ".join(_changes(before, after))
    if not line:
        return "No change to the layers" if before == after else "Moved or rewired layers"
    return line[0].upper() + line[1:]


def _changes(before: Json, after: Json) -> Iterator[str]:
    old, new = _parts(before), _parts(after)
    groups = {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "changed": [],
        "froze": [],
        "unfroze": [],
    }
    for name in new:
        if name in old and new[name] != old[name]:
            groups[_verb(name, old[name], new[name])].append(name)
    for verb, names in groups.items():
        if names:
            more = f" and {len(names) - MAX_NAMES} more" if len(names) > MAX_NAMES else ""
            yield f"{verb} {', '.join(names[:MAX_NAMES])}{more}"
    # Where none is named, the output moves with every layer that is added at the end.
    if (before.get("outputs") or after.get("outputs")) and _outputs(before) != _outputs(after):
        yield "changed the output"


def _verb(name: str, old: Any, new: Any) -> str:
    is_layer = not name.startswith(("`$", "the block"))
    if is_layer and {**old, "frozen": None} == {**new, "frozen": None}:
        return "froze" if new.get("frozen") else "unfroze"
    return "changed"


def _outputs(graph: Json) -> Any:
    return graph.get("outputs") or [
        _as(dict, last).get("name") for last in _as(list, graph.get("layers"))[-1:]
    ]


def _parts(graph: Any) -> Json:
    """Returns a model's or a block's layers, args and blocks, each under the words that name it."""
    graph = _as(dict, graph)
    # Links are left out, since they change around every layer that comes or goes.
    layers = {
        f"`{str(layer.get('name'))[:100]}`": {
            key: layer[key] for key in layer.keys() - {"position", "inputs"}
        }
        for layer in _as(list, graph.get("layers"))
        if isinstance(layer, dict)
    }
    args = {f"`${name[:100]}`": value for name, value in _as(dict, graph.get("args")).items()}
    blocks = {
        f"the block `{name[:100]}`": (
            _parts({**_as(dict, block), "blocks": None}),
            _outputs(_as(dict, block)),
        )
        for name, block in _as(dict, graph.get("blocks")).items()
    }
    return layers | args | blocks


def _as(kind: type, value: Any) -> Any:
    return value if isinstance(value, kind) else kind()
