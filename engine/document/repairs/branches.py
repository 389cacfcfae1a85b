"""Proposes repairs for a merge whose inputs do not fit together."""

import math
from collections.abc import Iterator
from typing import Any

from engine import layers
from engine.document import edits
from engine.document.edits import NewLayer
from engine.document.repairs.context import FLATTEN, TURN, RepairContext, listed
from engine.document.report import Fix
from engine.kernels.dtypes import Shape
from engine.layers.convolution import Conv


def match_branches(context: RepairContext) -> Iterator[Fix]:
    if len(context.shapes) == len(context.part.entry.inputs):
        yield from _resize_parameters(context)
        yield from _pad_convolutions(context)
        yield from _project_branches(context)


def _resize_parameters(context: RepairContext) -> Iterator[Fix]:
    makers = [context.flow.makers[tensor] for tensor in context.flow.inputs[context.part]]
    others = [
        s
        for maker, s in zip(makers, context.shapes, strict=True)
        if not isinstance(maker.layer, layers.Parameter | layers.Constant)
    ]
    for maker in makers:
        if isinstance(maker.layer, layers.Parameter | layers.Constant) and others:
            wanted, layer = list(others[0]), context.part.layer
            if isinstance(layer, layers.Concat) and -len(wanted) <= layer.axis < len(wanted):
                wanted[layer.axis] = (
                    maker.layer.shape[layer.axis] if len(maker.layer.shape) == len(wanted) else 1
                )
            yield context.set("shape", wanted, maker)


def _pad_convolutions(context: RepairContext) -> Iterator[Fix]:
    """Yields a fix that pads the convolutions which are on only some of the branches, and trim them."""
    branches = [context.flow.ancestors(tensor) for tensor in context.flow.inputs[context.part]]
    trimming = {
        part.entry: None
        for part in context.flow.inputs
        if 0 < sum(part in branch for branch in branches) < len(branches)
        and isinstance(part.layer, Conv)
        and part.layer.padding in (0, "valid")
        and max(part.layer.per_axis(part.layer.kernel_size)) > 1
    }
    if trimming:
        names = (
            " and ".join(f"`{entry.name}`" for entry in trimming)
            if len(trimming) < 4
            else f"{len(trimming)} convolutions"
        )
        yield Fix(
            f"Set `padding` of {names} to same",
            [step for entry in trimming for step in edits.configure(entry, {"padding": "same"})],
        )


def _project_branches(context: RepairContext) -> Iterator[Fix]:
    """Leads all the inputs to the shape of one, trying first the main branch: the one computed last."""
    tensors, layer = context.flow.inputs[context.part], context.part.layer
    mains = sorted(tensors, key=list(context.flow.makers).index, reverse=True)
    if isinstance(layer, layers.Concat):
        mains.sort(key=lambda tensor: -math.prod(tensor.shape[2:]))  # as in a U-Net, no detail is thrown away
    for main in mains:
        is_sequence = context.flow.arrangement(main) == "sequence"
        chains = {}
        for slot, shape in enumerate(context.shapes):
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
                f"`{context.part.entry.inputs[slot]}` through {listed(chain)}"
                for slot, chain in chains.items()
            ]
            yield Fix("Pass " + ", and ".join(steps), edits.insert_before(context.part.entry, chains))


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
