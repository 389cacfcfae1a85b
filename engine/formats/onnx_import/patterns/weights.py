"""Finds weights that belong to the layer before them."""

import math
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from engine.formats.onnx_import.steps import Link, Step, changed, compact
from engine.kernels.dtypes import Array, Shape

MAX_STACKED = 64


def _span(step: Step) -> Shape | None:
    """Returns the shape in which a layer's bias, or its scale, meets its output."""
    shape = step.shapes[0]
    if step.kind.startswith("Conv") or step.kind == "GroupNorm":
        return (shape[0], *(1 for _ in shape[1:]))
    if step.kind in ("Linear", "LayerNorm", "RMSNorm") and "normalized_shape" not in step.config:
        return (*(1 for _ in shape[1:]), shape[-1])
    return None


def _pairs(step: Step, readers: Counter[Link]) -> Iterator[tuple[Step, Step, Array]]:
    """Yields a layer that only this step reads, and the stored vector that it meets here."""
    for x, other in (step.inputs, step.inputs[::-1]) if len(step.inputs) == 2 else ():
        if other.step.kind in ("Parameter", "Constant") and readers[x] == 1 and other.shape == _span(x.step):
            (values,) = other.step.weights.values()
            if other.step.source:
                yield x.step, other.step, values.reshape(math.prod(other.shape))


def own_scale(step: Step, readers: Counter[Link]) -> Link | None:
    for norm, stored, weight in _pairs(step, readers) if step.kind == "Multiply" else ():
        if norm.kind.endswith("Norm") and not norm.weights:
            if norm.kind == "GroupNorm":
                link = changed(norm, weights={"weight": weight, "bias": np.zeros_like(weight)}, affine=True)
            else:
                unbiased = {"bias": False} if norm.kind == "LayerNorm" else {}
                link = changed(norm, weights={"weight": weight}, elementwise_affine=True, **unbiased)
            link.step.source = stored.source
            return link
    return None


def own_bias(step: Step, readers: Counter[Link]) -> Link | None:
    for owner, stored, bias in _pairs(step, readers) if step.kind == "Add" else ():
        has_bias = "bias" in owner.weights and compact(owner.weights["bias"]).any()
        if owner.weights and owner.kind != "RMSNorm" and not has_bias:
            link = changed(
                owner, weights={"bias": bias}, **({} if owner.kind == "GroupNorm" else {"bias": True})
            )
            # Transposing a weight costs it its name, which the bias still tells.
            if stored.source.endswith(".bias") and not owner.source.endswith(".weight"):
                link.step.source = stored.source.removesuffix("bias") + "weight"
            return link
    return None


def stacked(step: Step, readers: Counter[Link]) -> Link | None:
    """Joins the levels of a recurrent layer, for each of which ONNX has a node."""
    match step:
        case Step("RNN" | "LSTM" | "GRU", (Link(below, 0) as x,)) if below.kind == step.kind:
            levels = below.setting("num_layers")
            is_private = readers[x] == 1 and not readers[Link(below, 1)]
            if (
                is_private
                and below.config | {"num_layers": 1} == step.config | {"num_layers": 1}
                and levels < MAX_STACKED
            ):
                weights = {re.sub("_l0", f"_l{levels}", key): each for key, each in step.weights.items()}
                return changed(below, weights=weights, num_layers=levels + 1)
    return None
