"""Reads weights that a model keeps in other files. What it calls them is only a key, and never a path."""

import re
from collections.abc import Mapping
from pathlib import Path

from onnx import GraphProto, TensorProto

from engine.errors import EngineError
from engine.formats.onnx_import.errors import quoted

MAX_REREADS = 4  # Tied weights may share their bytes, but a small file must not stand for a huge model.


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL or bool(tensor.external_data)


def take_in(graph: GraphProto, companions: Mapping[str, Path]) -> None:
    """Copies external weights into the graph, from the files that came with it."""
    sizes = {name: path.stat().st_size for name, path in companions.items()}
    allowance = MAX_REREADS * sum(sizes.values())
    constants = (attribute.t for node in graph.node for attribute in node.attribute)
    for tensor in filter(is_external, (*graph.initializer, *constants)):
        place = {entry.key: str(entry.value) for entry in tensor.external_data}
        name = place.get("location", "")
        if name not in companions:
            raise EngineError(
                f"This model keeps its weights in a separate file, {quoted(name)}, which did not come with "
                "it. Import both together, or give `torch.onnx.export` the argument `external_data=False`."
            )
        start, length = _span(place, sizes[name])
        if not 0 <= length <= min(sizes[name] - start, allowance):
            raise EngineError(f"{quoted(name)} is cut short, or belongs to another model.")
        allowance -= length
        with companions[name].open("rb") as file:
            file.seek(start)
            tensor.raw_data = file.read(length)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")


def _span(place: Mapping[str, str], size: int) -> tuple[int, int]:
    if not all(re.fullmatch(r"[0-9]{1,18}", place.get(key, "0")) for key in ("offset", "length")):
        raise EngineError("This ONNX file is damaged: it gives no valid place for one of its weights.")
    start = int(place.get("offset", 0))
    return start, int(place.get("length", size - start))
