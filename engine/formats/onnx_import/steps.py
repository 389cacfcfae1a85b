"""Holds layers in the making. Their shapes come from the catalogue's own rules."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from engine.core.op import Spec
from engine.core.tensor import BATCH
from engine.document.trace_cache import LayerConfig, TensorSignature, cached_trace
from engine.fields import MAX_INTEGER, schema_of
from engine.formats.onnx_import.errors import EMPTY, require
from engine.formats.onnx_import.graph import Node
from engine.kernels.dtypes import FLOAT32, Array, DType, Shape
from engine.layers.standard import LAYER_TYPES

LOWEST = float(np.finfo(np.float32).min)
_serials = itertools.count()


@dataclass(eq=False)
class Step:
    kind: str
    inputs: tuple["Link", ...]
    config: dict[str, Any]  # without the settings that are at their defaults
    shapes: list[Shape]
    dtype: DType
    weights: dict[str, Array] = field(default_factory=dict)
    source: str = ""  # the file's name for its weight, or for the input that it is
    node: Node | None = None
    serial: int = field(default_factory=_serials.__next__)
    has_learnt: bool = False  # it, or a step before it, has weights

    __match_args__ = ("kind", "inputs")

    def setting(self, key: str) -> Any:
        return self.config.get(key, schema_of(LAYER_TYPES[self.kind])["properties"][key].get("default"))


class Link(NamedTuple):
    step: Step
    output: int = 0

    @property
    def shape(self) -> Shape:
        return self.step.shapes[self.output]


def layer(
    kind: str, /, *inputs: Link, weights: Mapping[str, Array] | None = None, source: str = "", **config: Any
) -> Link:
    """Adds a layer and returns its first output. `weights` must be all that it owns, in the right shapes."""
    schema = schema_of(LAYER_TYPES[kind])["properties"]
    config = {key: _plain(value) for key, value in config.items()}
    config = {key: value for key, value in config.items() if value != schema[key].get("default", ...)}
    signatures = tuple(TensorSignature(Spec((BATCH, *link.shape), link.step.dtype), None) for link in inputs)
    traced = cached_trace(LayerConfig.of(LAYER_TYPES[kind], config), signatures)
    specs = [(signatures[each] if isinstance(each, int) else each).spec for each in traced.outputs]
    for spec in specs:
        check_size(spec.shape[1:])
    weights = dict(weights or {})
    require(
        {key: each.shape for key, each in weights.items()} == {k: v.shape for k, v in traced.states.items()}
    )
    step = Step(kind, inputs, config, [spec.shape[1:] for spec in specs], specs[0].dtype, weights, source)
    step.has_learnt = (bool(weights) and bool(inputs)) or any(link.step.has_learnt for link in inputs)
    return Link(step)


def changed(step: Step, *inputs: Link, weights: Mapping[str, Array] | None = None, **config: Any) -> Link:
    """Returns a copy of a layer with other inputs, more weights or other settings."""
    weights, config = {**step.weights, **(weights or {})}, step.config | config
    link = layer(step.kind, *(inputs or step.inputs), weights=weights, source=step.source, **config)
    link.step.node = step.node
    return link


def linear(x: Link, weight: Array, bias: Array | None = None, source: str = "") -> Link:
    weights = {"weight": weight} | ({} if bias is None else {"bias": bias})
    return layer("Linear", x, weights=weights, source=source, out_features=len(weight), bias=bias is not None)


def constant(values: Array, source: str = "") -> Link:
    """Adds a Constant. A checkpoint holds no infinities, so a mask's come of doubling the largest float32."""
    stored = compact(values).astype(FLOAT32, copy=False)
    if np.isinf(stored).any():
        return scale(constant(np.broadcast_to(np.clip(stored / 2, LOWEST, -LOWEST), values.shape)), 2)
    fill = stored.item() if stored.size == 1 and np.isfinite(stored).all() else 0
    weights = {"value": np.broadcast_to(stored, values.shape)}
    return layer("Constant", weights=weights, source=source, shape=values.shape, fill=fill)


def fixed_values(link: Link) -> Array | None:
    """Returns the values that `constant` was given, if that made this link."""
    match link.step:
        case Step("Constant"):
            return link.step.weights["value"]
        case Step("Scale", (Link(Step("Constant") as half),)):
            return np.asarray(compact(half.weights["value"]) * FLOAT32.type(link.step.config["factor"]))
    return None


def scale(x: Link, factor: float) -> Link:
    return x if factor == 1 else layer("Scale", x, factor=factor)


def shift(x: Link, offset: float) -> Link:
    return x if offset == 0 else layer("Shift", x, offset=offset)


def power(x: Link, exponent: float) -> Link:
    if exponent == 0.5:
        return layer("Sqrt", x)
    return x if exponent == 1 else layer("Power", x, exponent=exponent)


def check_size(shape: Shape) -> None:
    require(0 not in shape, EMPTY)
    require(math.prod(shape) <= MAX_INTEGER, f"gives a sample of over {MAX_INTEGER:,} values")


def compact(values: Array) -> Array:
    """Returns an array without the repeats of a broadcast, which would take memory in a computation."""
    return values[(*(slice(None if stride else 1) for stride in values.strides), ...)]


def same_values(first: Array, second: Array) -> bool:
    if first.shape != second.shape:
        return False
    first, second = np.broadcast_arrays(compact(first), compact(second))
    return np.array_equal(first, second, equal_nan=True)


def in_order(outputs: Iterable[Link]) -> list[Step]:
    """Returns the steps that the outputs need: each after its inputs, and a branch's steps together."""
    done: dict[Step, None] = {}
    pending = [link.step for link in outputs][::-1]
    while pending:
        if pending[-1] in done:
            pending.pop()
        elif waiting := [link.step for link in pending[-1].inputs if link.step not in done]:
            # A stored tensor comes just before its reader.
            pending += sorted(waiting, key=lambda step: bool(step.weights) and not step.inputs)[::-1]
        else:
            done[pending.pop()] = None
    return list(done)


def attribute_to(node: Node | None, outputs: Iterable[Link]) -> int:
    """Notes the node that the new steps came from, and counts them."""
    pending, count = [link.step for link in outputs], 0
    while pending and node is not None:
        if (step := pending.pop()).node is None:
            step.node, count = node, count + 1
            pending += [link.step for link in step.inputs]
    return count


def _plain(value: Any) -> Any:
    """Returns a value as JSON. A float32 gets its fewest digits: 1e-05, not 9.99999974e-06."""
    if isinstance(value, list | tuple | range | np.ndarray):
        return [_plain(each) for each in value]
    if isinstance(value, float | np.floating):
        return float(str(np.float32(value)))
    return value.item() if isinstance(value, np.generic) else value
