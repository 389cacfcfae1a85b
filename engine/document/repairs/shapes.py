"""Proposes repairs that follow from the shapes that reach a layer."""

import math
import re
from collections.abc import Callable, Iterator

from engine import layers
from engine.document import edits
from engine.document.assembly import Part
from engine.document.edits import NewLayer
from engine.document.flow import SEQUENTIAL
from engine.document.lints import flatten_before, has_channels_last
from engine.document.repairs.branches import match_branches
from engine.document.repairs.context import APPLY_MASK, FLATTEN, TURN, RepairContext, listed
from engine.document.report import Fix
from engine.kernels.dtypes import Shape
from engine.layers.merge import Combination
from engine.layers.network import Link
from engine.layers.pooling import Pool
from engine.layers.recurrent import Recurrent
from engine.layers.spatial import Spatial
from engine.layers.standard import LAYER_TYPES

MUST_DIVIDE = ("groups", "num_groups", "num_heads", "nhead")


def bad_shape(context: RepairContext) -> Iterator[Fix]:
    if not context.shapes or not context.part.entry.inputs:
        return
    layer, shape = context.part.layer, context.shapes[0]
    yield from missing_permute(context)
    if isinstance(layer, Combination | layers.Concat):
        yield from match_branches(context)
    elif context.word in MUST_DIVIDE and shape:
        size = (
            shape[-1]
            if isinstance(layer, SEQUENTIAL)
            else math.gcd(shape[0], getattr(layer, "out_channels", 0))
        )
        yield context.set(context.word, _nearest_divisor(size, getattr(layer, context.word)))
    elif context.word == "kernel_size" and isinstance(layer, Spatial):
        yield from _fit_kernel(context, layer, shape)
    elif context.word == "num_parameters" and shape:
        yield context.set(context.word, shape[0])
    elif context.word == "normalized_shape":
        yield Fix("Act on the last axis", edits.configure(context.part.entry, {context.word: None}))
    elif isinstance(layer, layers.Split) and context.word == "sizes":
        each, rest = divmod(shape[layer.axis], max(1, len(layer.sizes)))
        yield context.set("sizes", [each + (part < rest) for part in range(len(layer.sizes))])
    elif context.word == "axes" and shape:
        yield context.set("axes", [*range(1, len(shape)), 0])
    elif isinstance(layer, layers.MatMul) and (rank := len(context.shapes[-1])) > 1:
        turn = ("Permute", {"axes": [*range(rank - 2), rank - 1, rank - 2]})
        yield Fix("Transpose its second input", edits.insert_before(context.part.entry, {-1: [turn]}))
    elif isinstance(layer, layers.MultiheadAttention) and len(links := context.part.entry.inputs) == 2:
        yield Fix(f"Use `{links[1]}` as the value too", edits.connect(context.part.entry, [*links, links[1]]))
    else:
        yield from _fit_rank(context, shape)


def _nearest_divisor(size: int, wanted: int) -> int:
    small = [n for n in range(1, math.isqrt(size) + 1) if size % n == 0]
    return min({*small, *(size // n for n in small)}, key=lambda n: (abs(n - wanted), n))


def indivisible_groups(context: RepairContext) -> Iterator[Fix]:
    """Yields fixes for `groups`. A layer whose own channels they do not divide has no known input."""
    channels, groups = (context.part.entry.config.get(key) for key in ("out_channels", "groups"))
    if context.word == "groups" and type(channels) is int and type(groups) is int and 0 < channels < 2**31:
        yield context.set("groups", _nearest_divisor(channels, groups))


def _fit_kernel(context: RepairContext, layer: Spatial, shape: Shape) -> Iterator[Fix]:
    settings = (layer.per_axis(getattr(layer, key, 1)) for key in ("kernel_size", "dilation", "padding"))
    sizes = [min(k, (n + 2 * p - 1) // d + 1) for n, k, d, p in zip(shape[1:], *settings, strict=True)]
    fixes = [
        context.set("kernel_size", sizes[0] if len(set(sizes)) == 1 else sizes),
        context.set("padding", "same"),
    ]
    # A convolution as large as its input would leave a single position, which only pooling is meant to do.
    yield from fixes if isinstance(layer, Pool) else reversed(fixes)


def _fit_rank(context: RepairContext, shape: Shape) -> Iterator[Fix]:
    layer, kind = context.part.layer, context.part.type
    if isinstance(layer, Spatial):
        is_raw = isinstance(context.flow.makers[context.flow.inputs[context.part][0]].layer, layers.Input)
        is_bare = len(shape) == layer.dimensions
        if is_bare and is_raw:
            yield context.insert(("Reshape", {"shape": [1, *shape]}))
        if kind == "BatchNorm1d" and len(shape) > 2 and _feeds_linear(context.part):
            yield context.insert(FLATTEN)
        sibling = re.sub(r"\dd$", f"{max(1, len(shape) - 1)}d", kind)
        if sibling != kind and sibling in LAYER_TYPES:
            yield Fix(
                f"Change the type to {sibling}", edits.put(f"{context.part.entry.pointer}/type", sibling)
            )
        if len(shape) == 1 and layer.dimensions == 2 and (side := math.isqrt(shape[0])) ** 2 == shape[0]:
            yield context.insert(("Reshape", {"shape": [1, side, side]}))
        elif len(shape) == 1 and not is_bare:  # No image can be made of this row.
            entry = context.part.entry
            yield Fix(f"Remove `{entry.name}`", edits.remove(entry), removes_layer=True)
        if is_bare and not is_raw:
            yield context.insert(("Reshape", {"shape": [1, *shape]}))
    elif isinstance(layer, SEQUENTIAL) and len(shape) > 2:
        yield context.insert(("Reshape", {"shape": [shape[0], -1]}), TURN)
    elif isinstance(layer, SEQUENTIAL):
        yield context.insert(("Reshape", {"shape": [-1, 1]}))
    elif isinstance(layer, layers.Linear):
        yield context.insert(FLATTEN)


def _feeds_linear(part: Part) -> bool:
    return any(
        e.type == "Linear" and Link(part.entry.name) in e.inputs for e in part.entry.home.entries.values()
    )


def bad_dtype(context: RepairContext) -> Iterator[Fix]:
    if not context.shapes:
        return
    dtype = "int64" if isinstance(context.part.layer, layers.Embedding) else "float32"
    tensors = context.flow.inputs[context.part]
    slots = [
        slot for slot, tensor in enumerate(tensors[: len(context.part.entry.inputs)]) if tensor.dtype != dtype
    ]
    for source in (context.flow.makers[tensors[slot]] for slot in slots):
        if isinstance(source.layer, layers.Input):
            yield context.set("dtype", dtype, source)
            if dtype == "int64":
                return  # a float Input is scaled, so no Cast could give its tokens back
    yield Fix(
        f"Insert a Cast to {dtype}",
        edits.insert_before(context.part.entry, {slot: [("Cast", {"dtype": dtype})] for slot in slots}),
    )


def missing_permute(context: RepairContext) -> Iterator[Fix]:
    if axes := context.flow.missing_permutation(context.part):
        yield context.insert(("Permute", {"axes": list(axes)}))


def dropped_mask(context: RepairContext) -> Iterator[Fix]:
    entry, lost = context.part.entry, context.flow.dropped_masks[context.part.path]
    chains = {number: [APPLY_MASK] for number in lost if number < len(entry.inputs)}
    yield Fix(f"Insert an ApplyMask before `{entry.name}`", edits.insert_before(entry, chains))


def missing_flatten(context: RepairContext) -> Iterator[Fix]:
    given = context.flow.inputs[context.part][0]
    source, link = context.flow.makers[given], context.part.entry.inputs[0]
    if isinstance(source.layer, Recurrent) and source.entry.name == link.layer:
        yield Fix(
            f"Read the final state of `{link.layer}`",
            edits.connect(context.part.entry, [Link(link.layer, 1)]),
        )
    if context.flow.arrangement(given) == "sequence":
        yield context.insert(("Mean", {"axis": 0}))
    yield context.insert(FLATTEN)
    yield context.insert(("GlobalAvgPool", {}))


def output_mismatch(context: RepairContext) -> Iterator[Fix]:
    name = context.word or ""
    tensor, wanted = context.flow.ends[name][1], context.binding.output_shape(name) or ()
    shape = tensor.shape[1:]
    for part in context.flow.upstream(tensor):
        if key := next((key for key in ("out_features", "out_channels") if hasattr(part.layer, key)), None):
            yield context.set(key, "$outputs", part)
            break
    chains: list[list[NewLayer]] = []
    if len(wanted) == 1:
        head: NewLayer = ("Linear", {"out_features": "$outputs"})
        reducers: list[list[NewLayer]] = (
            [[FLATTEN], [("GlobalAvgPool", {})]] if len(shape) != 1 else [[], [("ReLU", {})]]
        )
        chains = [[*reducer, head] for reducer in reducers]
    elif has_channels_last(shape, wanted):
        classes: NewLayer = ("Conv2d", {"out_channels": "$outputs", "kernel_size": 1})
        chains = [[("Permute", {"axes": [2, 0, 1]}), *([] if shape[2] == wanted[0] else [classes])]]
    elif len(shape) == len(wanted) <= 4:
        resize: list[NewLayer] = [("Upsample", {"size": list(wanted[1:])})] * (shape[1:] != wanted[1:])
        chains = [[*resize, (f"Conv{len(shape) - 1}d", {"out_channels": "$outputs", "kernel_size": 1})]]
    for chain in chains:
        yield Fix(f"End with {listed(chain)}", edits.extend_output(context.part.entry.home, name, chain))


def stacked_linears(context: RepairContext) -> Iterator[Fix]:
    yield context.insert(("ReLU", {}))


def huge_linear(context: RepairContext) -> Iterator[Fix]:
    flatten = flatten_before(context.flow, context.flow.inputs[context.part][0])
    assert flatten is not None
    kind = (
        "Mean" if context.flow.arrangement(context.flow.inputs[flatten][0]) == "sequence" else "GlobalAvgPool"
    )
    yield Fix(f"Change `{flatten.entry.name}` to a {kind}", edits.put(f"{flatten.entry.pointer}/type", kind))


REPAIRS: dict[str, Callable[[RepairContext], Iterator[Fix]]] = {
    "shape": bad_shape,
    "dtype": bad_dtype,
    "bad_value": indivisible_groups,
    **{
        repair.__name__: repair
        for repair in (
            missing_permute,
            dropped_mask,
            missing_flatten,
            output_mismatch,
            stacked_linears,
            huge_linear,
        )
    },
}
