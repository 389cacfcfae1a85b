"""Finds networks that run, but do not fit their data or are unlikely to be what was meant."""

import math
from collections.abc import Iterator

from engine import layers
from engine.core.tensor import Tensor
from engine.document.assembly import Part
from engine.document.binding import Binding, OutputKind
from engine.document.flow import Flow
from engine.document.report import Problem, Site
from engine.errors import show_shape
from engine.layers.standard import StandardLayer

HUGE_LINEAR = 10_000_000  # weights


def misfit_outputs(flow: Flow, binding: Binding) -> Iterator[Problem]:
    for name, (part, tensor) in flow.ends.items():
        shape, wanted = tensor.shape[1:], binding.output_shape(name)
        if name in binding.kinds and tensor.dtype != "float32":
            message = f"gives {tensor.dtype}, but a loss takes float32. End with a Cast to float32."
            yield _problem(part, "output_dtype", message, name)
        if wanted is None or shape == wanted:
            continue
        dense = [other for other in flow.upstream(tensor) if isinstance(other.layer, layers.Linear)]
        if len(wanted) == 1 < len(shape) and dense:
            source = flow.makers[flow.inputs[dense[-1]][0]]
            came = f"`{source.path}` gives {show_shape(flow.shape_in(dense[-1]))}"
            message = (
                f"needs a flat input to give one score for each class or target, but {came}. "
                "Insert a Flatten before it."
            )
            yield _problem(dense[-1], "missing_flatten", message, name)
            continue
        if len(shape) == len(wanted) and shape[1:] == wanted[1:]:
            advice = "Give it `$outputs` values." if len(wanted) == 1 else "Give it `$outputs` channels."
        elif has_channels_last(shape, wanted):
            advice = "End with a Permute that moves the channels first."
        else:
            advice = "End with a Flatten and a Linear of `$outputs` values." if len(wanted) == 1 else ""
        message = f"gives {show_shape(shape)}, but the data calls for {show_shape(wanted)}. {advice}"
        yield _problem(part, "output_mismatch", message.strip(), name)


def has_channels_last(shape: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Returns whether a shape is an image of the wanted size, but laid out as TensorFlow does it."""
    return len(shape) == len(wanted) == 3 and shape[:2] == wanted[1:] != shape[1:]


def warnings(flow: Flow, binding: Binding) -> list[Problem]:
    """Returns the warnings: one for a layer at most, and once for all the copies of a block."""
    found = [
        (part, fault) for part in flow.inputs if part in flow.outputs for fault in _layer_faults(flow, part)
    ]
    for name, (_, tensor) in flow.ends.items():
        found += [
            (flow.makers[tensor], fault)
            for fault in _output_faults(flow.makers[tensor], binding.kinds.get(name))
        ]
    unique: dict[str, Problem] = {}
    for part, (code, message) in found:
        unique.setdefault(part.entry.pointer, _problem(part, code, message, is_warning=True))
    return list(unique.values())


def _layer_faults(flow: Flow, part: Part) -> Iterator[tuple[str, str]]:
    layer = part.layer
    if flow.missing_permutation(part):
        wanted = (
            "length × features" if flow.arrangement(flow.inputs[part][0]) == "channels" else "channels first"
        )
        yield (
            "missing_permute",
            f"reads its {show_shape(flow.shape_in(part))} input as {wanted}, "
            "but it comes the other way round. Insert a Permute before it.",
        )
    if isinstance(layer, layers.Softmax) and flow.shape_in(part)[layer.axis] == 1:
        yield "softmax_of_one", "acts on a single value, so its result is always the same. Remove it."
    if isinstance(layer, layers.Linear):
        yield from _linear_faults(flow, layer, flow.inputs[part][0])
    if lost := flow.dropped_masks.get(part.path):
        source = flow.makers[flow.inputs[part][lost[0]]]
        yield (
            "dropped_mask",
            f"loses the padding mask of `{source.path}`, so padding counts as data from here on, and short "
            "texts take as long as the longest. Pool with a Mean first, or insert an ApplyMask before it "
            "to make the padding zeros.",
        )


def _linear_faults(flow: Flow, layer: layers.Linear, given: Tensor) -> Iterator[tuple[str, str]]:
    source, shape = flow.makers[given], given.shape[1:]
    is_raw_image = isinstance(source.layer, layers.Input) and len(shape) > 2
    if is_raw_image or (len(shape) > 1 and flow.arrangement(given) == "channels"):
        yield (
            "missing_flatten",
            f"acts only on the last axis of the {show_shape(shape)} that `{source.path}` gives. "
            "Insert a Flatten before it.",
        )
    is_private = len(flow.readers[given]) == 1 and all(
        given is not tensor for _, tensor in flow.ends.values()
    )
    if isinstance(source.layer, layers.Linear) and is_private:
        yield (
            "stacked_linears",
            f"follows `{source.path}` directly, and two Linears in a row can learn no more than one. "
            "Put an activation between them.",
        )
    weights = math.prod(layer.weight.shape)
    if weights > HUGE_LINEAR and (flatten := flatten_before(flow, given)):
        yield (
            "huge_linear",
            f"has {weights:,} weights, because `{flatten.path}` flattens "
            f"{show_shape(flow.shape_in(flatten))}. Pool before flattening, or use GlobalAvgPool.",
        )


def flatten_before(flow: Flow, tensor: Tensor) -> Part | None:
    """Returns the Flatten that a Linear's input comes from, with no other Linear between."""
    for part in flow.upstream(tensor):
        if isinstance(part.layer, layers.Linear):
            return None
    return part if isinstance(part.layer, layers.Flatten) and len(flow.shape_in(part)) > 1 else None


def _output_faults(last: Part, kind: OutputKind | None) -> Iterator[tuple[str, str]]:
    is_softmax = isinstance(last.layer, layers.Softmax)
    if (is_softmax and kind is None) or (
        kind == "logits" and (is_softmax or type(last.layer) is layers.Sigmoid)
    ):
        yield (
            "squashed_logits",
            "comes before a loss that applies its own, which slows learning down. Remove it: "
            "predictions are probabilities all the same.",
        )
    if kind == "unbounded" and isinstance(last.layer, StandardLayer) and last.layer.is_bounded:
        yield (
            "bounded_output",
            "limits the values that the model can predict, "
            "and targets are scaled to both sides of zero. Remove it.",
        )


def _problem(
    part: Part, code: str, message: str, word: str | None = None, *, is_warning: bool = False
) -> Problem:
    site = Site(part.entry.pointer, word)
    return Problem(
        part.path, code, f"`{part.path}` ({part.type}) {message}", site, "warning" if is_warning else "error"
    )
