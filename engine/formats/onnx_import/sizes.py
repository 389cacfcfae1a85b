"""Handles free sizes. A file is converted at two values of each, and must give the same model at both.

So shape arithmetic is plain constant folding, and nothing that depends on the batch can slip into a layer.
"""

import itertools

from engine.errors import EngineError
from engine.formats.onnx_import.converting import Converted, Sized, convert
from engine.formats.onnx_import.errors import Fault, NodesRefused
from engine.formats.onnx_import.graph import OnnxGraph, Port
from engine.formats.onnx_import.steps import Step, in_order, same_values
from engine.formats.onnx_import.writing import Imported, write

BATCHES = (2, 3)
LENGTHS = (64, 97)  # one even and one odd, since padding may depend on that
ONLY_THE_BATCH = "Export the model with only its batch axis free"


def import_at_any_size(source: OnnxGraph) -> Imported:
    if not source.inputs:
        raise EngineError("This ONNX model has no input that its outputs depend on.")
    try:
        return _with_batch_on(0, source)
    except NodesRefused as refusal:
        # PyTorch's recurrent and attention layers take the length first, unless told otherwise.
        shape = source.inputs[0].shape or ()
        if len(shape) < 2 or not (source.is_recurrent or shape[1] is None):
            raise
        try:
            return _with_batch_on(1, source)
        except NodesRefused as other:
            raise min(refusal, other, key=lambda each: len(each.faults)) from None


def _with_batch_on(axis: int, source: OnnxGraph) -> Imported:
    axes = {port.name: _batch_axis(port, axis) for port in source.inputs}
    free = {
        port.name: [a for a, size in enumerate(port.shape or ()) if size is None] for port in source.inputs
    }
    adapting = [name for name in axes if set(free[name]) - {axes[name]}]

    def at(batch: int, length: int) -> Converted:
        sizes = {}
        for name, shape, _ in source.inputs:
            if shape and axes[name] < len(shape):
                stand_ins = [batch if each == axes[name] else length for each in range(len(shape))]
                filled = (new if size is None else size for size, new in zip(shape, stand_ins, strict=True))
                sizes[name] = Sized(tuple(filled), axes[name])
        return convert(source, sizes)

    try:
        first = at(BATCHES[0], LENGTHS[0])
        if any(axes[name] in free[name] for name in axes):
            _compare(first, at(BATCHES[1], LENGTHS[0]), "depends on the size of the batch")
        if adapting:
            _compare(first, at(BATCHES[0], LENGTHS[1]), "depends on a size that the file leaves free")
    except NodesRefused as refusal:
        advice = [
            Fault(name, "input", f"has a free size besides the batch. {ONLY_THE_BATCH}") for name in adapting
        ]
        raise NodesRefused([*refusal.faults, *advice]) from None
    return write(first.inputs, first.outputs, adapting)


def _batch_axis(port: Port, usual: int) -> int:
    free = [axis for axis, size in enumerate(port.shape or ()) if size is None]
    # A first size of 1 is the batch, and what is free beside it is a length.
    return 1 if free == [1] and port.shape and port.shape[0] != 1 else usual


def _compare(first: Converted, second: Converted, reason: str) -> None:
    ours, theirs = (in_order(link for _, link in each.outputs) for each in (first, second))
    partners = dict(zip(ours, theirs, strict=False))
    for one, other in itertools.zip_longest(ours, theirs):
        if one is None or other is None or not _alike(one, other, partners):
            node = (one or other).node
            raise NodesRefused([node.refused(reason) if node else Fault("", "output", reason)])


def _alike(one: Step, other: Step, partners: dict[Step, Step]) -> bool:
    if one.kind != other.kind or [(partners[step], n) for step, n in one.inputs] != list(other.inputs):
        return False
    if one.kind == "Input":
        return one.source == other.source
    return one.config == other.config and all(
        same_values(values, other.weights[key]) for key, values in one.weights.items()
    )
