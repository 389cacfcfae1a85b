"""Repairs that follow from the shapes that reach a layer."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from engine import layers
from engine.document import edits
from engine.document.assembly import Part
from engine.document.binding import Binding
from engine.document.edits import NewLayer
from engine.document.flow import SEQUENTIAL, Flow
from engine.document.lints import flatten_before
from engine.document.report import Fix
from engine.kernels.dtypes import Shape
from engine.layers.merge import Combination
from engine.layers.network import Link
from engine.layers.recurrent import Recurrent
from engine.layers.spatial import Spatial
from engine.layers.standard import LAYER_TYPES

FLATTEN: NewLayer = ("Flatten", {})
TURN: NewLayer = ("Permute", {"axes": [1, 0]})
MUST_DIVIDE = ("groups", "num_groups", "num_heads", "nhead")


@dataclass
class Scene:
    flow: Flow
    binding: Binding
    part: Part
    word: str | None

    @property
    def shapes(self) -> list[Shape]:
        return [tensor.shape[1:] for tensor in self.flow.inputs.get(self.part, ())]

    def insert(self, *chain: NewLayer) -> Fix:
        label = f"Insert {_listed(chain)} before `{self.part.entry.name}`"
        return Fix(label, edits.insert_before(self.part.entry, {0: chain}))

    def set(self, key: str, value: Any, part: Part | None = None) -> Fix:
        entry = (part or self.part).entry
        return Fix(f"Set `{key}` of `{entry.name}` to {value}", edits.configure(entry, {key: value}))


def _listed(chain: Sequence[NewLayer]) -> str:
    return " and ".join(f"{'an' if kind[0] in 'AEIU' else 'a'} {kind}" for kind, _ in chain)


def bad_shape(scene: Scene) -> Iterator[Fix]:
    if not scene.shapes or not scene.part.entry.inputs:
        return
    layer, shape = scene.part.layer, scene.shapes[0]
    yield from missing_permute(scene)
    if isinstance(layer, Combination | layers.Concat):
        yield from _match_branches(scene)
    elif scene.word in MUST_DIVIDE and shape:
        size = (
            shape[-1]
            if isinstance(layer, SEQUENTIAL)
            else math.gcd(shape[0], getattr(layer, "out_channels", 0))
        )
        yield scene.set(scene.word, _nearest_divisor(size, getattr(layer, scene.word)))
    elif scene.word == "kernel_size" and isinstance(layer, Spatial):
        yield from _fit_kernel(scene, layer, shape)
    elif scene.word == "num_parameters" and shape:
        yield scene.set(scene.word, shape[0])
    elif scene.word == "normalized_shape":
        yield Fix("Act on the last axis", edits.configure(scene.part.entry, {scene.word: None}))
    else:
        yield from _fit_rank(scene, shape)


def _nearest_divisor(size: int, wanted: int) -> int:
    small = [n for n in range(1, math.isqrt(size) + 1) if size % n == 0]
    return min({*small, *(size // n for n in small)}, key=lambda n: (abs(n - wanted), n))


def indivisible_groups(scene: Scene) -> Iterator[Fix]:
    """Where they do not divide the layer's own channels, it was never made, so its input is not known."""
    channels, groups = (scene.part.entry.config.get(key) for key in ("out_channels", "groups"))
    if scene.word == "groups" and type(channels) is int and type(groups) is int and 0 < channels < 2**31:
        yield scene.set("groups", _nearest_divisor(channels, groups))


def _fit_kernel(scene: Scene, layer: Spatial, shape: Shape) -> Iterator[Fix]:
    settings = (layer.per_axis(getattr(layer, key, 1)) for key in ("kernel_size", "dilation", "padding"))
    sizes = [min(k, (n + 2 * p - 1) // d + 1) for n, k, d, p in zip(shape[1:], *settings, strict=True)]
    yield scene.set("kernel_size", sizes[0] if len(set(sizes)) == 1 else sizes)
    yield scene.set("padding", "same")


def _fit_rank(scene: Scene, shape: Shape) -> Iterator[Fix]:
    layer, kind = scene.part.layer, scene.part.type
    if isinstance(layer, Spatial):
        is_raw = isinstance(scene.flow.makers[scene.flow.inputs[scene.part][0]].layer, layers.Input)
        is_bare = len(shape) == layer.dimensions
        if is_bare and is_raw:
            yield scene.insert(("Reshape", {"shape": [1, *shape]}))
        if kind == "BatchNorm1d" and len(shape) > 2 and _feeds_linear(scene.part):
            yield scene.insert(FLATTEN)
        sibling = re.sub(r"\dd$", f"{max(1, len(shape) - 1)}d", kind)
        if sibling != kind and sibling in LAYER_TYPES:
            yield Fix(f"Change the type to {sibling}", edits.put(f"{scene.part.entry.pointer}/type", sibling))
        if len(shape) == 1 and layer.dimensions == 2 and (side := math.isqrt(shape[0])) ** 2 == shape[0]:
            yield scene.insert(("Reshape", {"shape": [1, side, side]}))
        if is_bare and not is_raw:
            yield scene.insert(("Reshape", {"shape": [1, *shape]}))
    elif isinstance(layer, SEQUENTIAL) and len(shape) > 2:
        yield scene.insert(("Reshape", {"shape": [shape[0], -1]}), TURN)
    elif isinstance(layer, SEQUENTIAL):
        yield scene.insert(("Reshape", {"shape": [-1, 1]}))
    elif isinstance(layer, layers.Linear):
        yield scene.insert(FLATTEN)


def _feeds_linear(part: Part) -> bool:
    return any(
        e.type == "Linear" and Link(part.entry.name) in e.inputs for e in part.entry.home.entries.values()
    )


def _match_branches(scene: Scene) -> Iterator[Fix]:
    """Leads all the inputs to the shape of one, trying first the main branch: the one computed last."""
    tensors, layer = scene.flow.inputs[scene.part], scene.part.layer
    if len(tensors) != len(scene.part.entry.inputs):
        return
    for main in sorted(tensors, key=lambda tensor: -tensor.node.serial if tensor.node else 0):
        is_sequence = scene.flow.arrangement(main) == "sequence"
        chains = {}
        for slot, shape in enumerate(scene.shapes):
            wanted = list(main.shape[1:])
            if (
                isinstance(layer, layers.Concat)
                and len(shape) == len(wanted)
                and -len(shape) <= layer.axis < len(shape)
            ):
                wanted[layer.axis] = shape[layer.axis]
            if chain := _projection(
                shape, tuple(wanted), is_sequence, joins=isinstance(layer, layers.Concat)
            ):
                chains[slot] = chain
        if chains:
            steps = [
                f"`{scene.part.entry.inputs[slot]}` through {_listed(chain)}"
                for slot, chain in chains.items()
            ]
            yield Fix("Pass " + ", and ".join(steps), edits.insert_before(scene.part.entry, chains))


def _projection(shape: Shape, wanted: Shape, is_sequence: bool, *, joins: bool) -> list[NewLayer]:
    if shape == wanted or not wanted:
        return []
    if len(shape) == 2 and shape == wanted[::-1]:
        return [TURN]
    if len(wanted) == 1 and (joins or math.prod(shape) == wanted[0]) and len(shape) != 1:
        return [FLATTEN]
    if len(wanted) == 1 or (is_sequence and shape[:-1] == wanted[:-1]):
        return [*[FLATTEN] * (len(shape) != len(wanted)), ("Linear", {"out_features": wanted[-1]})]
    if len(shape) != len(wanted) or len(shape) > 4:
        return []
    convolution, pairs = f"Conv{len(shape) - 1}d", list(zip(shape[1:], wanted[1:], strict=True))
    config: dict[str, Any] = {"out_channels": wanted[0], "kernel_size": 1}
    strides = [-(-old // new) for old, new in pairs]
    if not joins and all(-(-old // stride) == new for (old, new), stride in zip(pairs, strides, strict=True)):
        stride = strides[0] if len(set(strides)) == 1 else strides
        return [(convolution, config | ({"stride": stride} if stride != 1 else {}))]
    shrinks = len(shape) < 4 and all(old >= new for old, new in pairs)
    resize = (
        (f"AdaptiveAvgPool{len(shape) - 1}d", {"output_size": list(wanted[1:])})
        if shrinks
        else ("Upsample", {"size": list(wanted[1:])})
    )
    return [*[resize] * (shape[1:] != wanted[1:]), *[(convolution, config)] * (shape[0] != wanted[0])]


def bad_dtype(scene: Scene) -> Iterator[Fix]:
    if not scene.shapes:
        return
    dtype = "int64" if isinstance(scene.part.layer, layers.Embedding) else "float32"
    tensors = scene.flow.inputs[scene.part]
    slots = [
        slot for slot, tensor in enumerate(tensors[: len(scene.part.entry.inputs)]) if tensor.dtype != dtype
    ]
    for source in (scene.flow.makers[tensors[slot]] for slot in slots):
        if isinstance(source.layer, layers.Input):
            yield scene.set("dtype", dtype, source)
            if dtype == "int64":
                return  # a float Input is scaled, so no Cast could give its tokens back
    yield Fix(
        f"Insert a Cast to {dtype}",
        edits.insert_before(scene.part.entry, {slot: [("Cast", {"dtype": dtype})] for slot in slots}),
    )


def missing_permute(scene: Scene) -> Iterator[Fix]:
    if axes := scene.flow.missing_permutation(scene.part):
        yield scene.insert(("Permute", {"axes": list(axes)}))


def missing_flatten(scene: Scene) -> Iterator[Fix]:
    given = scene.flow.inputs[scene.part][0]
    source, link = scene.flow.makers[given], scene.part.entry.inputs[0]
    if isinstance(source.layer, Recurrent) and source.entry.name == link.layer:
        yield Fix(
            f"Read the final state of `{link.layer}`", edits.connect(scene.part.entry, [Link(link.layer, 1)])
        )
    if scene.flow.arrangement(given) == "sequence":
        yield scene.insert(("Mean", {"axis": 0}))
    yield scene.insert(FLATTEN)
    yield scene.insert(("GlobalAvgPool", {}))


def output_mismatch(scene: Scene) -> Iterator[Fix]:
    name = scene.word or ""
    tensor, wanted = scene.flow.ends[name][1], scene.binding.output_shape(name) or ()
    shape = tensor.shape[1:]
    for part in scene.flow.upstream(tensor):
        if key := next((key for key in ("out_features", "out_channels") if hasattr(part.layer, key)), None):
            yield scene.set(key, "$outputs", part)
            break
    chains: list[list[NewLayer]] = []
    if len(wanted) == 1:
        head: NewLayer = ("Linear", {"out_features": "$outputs"})
        reducers: list[list[NewLayer]] = (
            [[FLATTEN], [("GlobalAvgPool", {})]] if len(shape) != 1 else [[], [("ReLU", {})]]
        )
        chains = [[*reducer, head] for reducer in reducers]
    elif len(shape) == len(wanted) <= 4:
        resize: list[NewLayer] = [("Upsample", {"size": list(wanted[1:])})] * (shape[1:] != wanted[1:])
        chains = [[*resize, (f"Conv{len(shape) - 1}d", {"out_channels": "$outputs", "kernel_size": 1})]]
    for chain in chains:
        yield Fix(f"End with {_listed(chain)}", edits.extend_output(scene.part.entry.home, name, chain))


def stacked_linears(scene: Scene) -> Iterator[Fix]:
    yield scene.insert(("ReLU", {}))


def huge_linear(scene: Scene) -> Iterator[Fix]:
    flatten = flatten_before(scene.flow, scene.flow.inputs[scene.part][0])
    assert flatten is not None
    kind = "Mean" if scene.flow.arrangement(scene.flow.inputs[flatten][0]) == "sequence" else "GlobalAvgPool"
    yield Fix(f"Change `{flatten.entry.name}` to a {kind}", edits.put(f"{flatten.entry.pointer}/type", kind))


REPAIRS: dict[str, Callable[[Scene], Iterator[Fix]]] = {
    "shape": bad_shape,
    "dtype": bad_dtype,
    "bad_value": indivisible_groups,
    **{
        repair.__name__: repair
        for repair in (missing_permute, missing_flatten, output_mismatch, stacked_linears, huge_linear)
    },
}
