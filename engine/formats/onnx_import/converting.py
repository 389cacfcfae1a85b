"""Walks the file's nodes in order, for inputs of given sizes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import engine.formats.onnx_import.operators  # noqa: F401  (they register themselves)
from engine.errors import DTypeError, EngineError
from engine.formats.onnx_import.call import (
    MAX_AXES,
    MAX_FOLDED,
    MAX_WEIGHTS,
    OPERATORS,
    Call,
    FoldingBudget,
    operate,
)
from engine.formats.onnx_import.errors import (
    EMPTY,
    MALFORMED,
    Fault,
    NodesRefused,
    Unsupported,
    quoted,
    require,
    why_no_layer,
)
from engine.formats.onnx_import.graph import Node, OnnxGraph, Port
from engine.formats.onnx_import.patterns import recognise
from engine.formats.onnx_import.steps import Link, Step, attribute_to, check_size
from engine.formats.onnx_import.values import Known, Rows, Value
from engine.kernels.dtypes import FLOAT32, INT64, DType, Shape
from engine.limits import LAYERS

INPUT_TYPES: dict[str, DType] = {
    "float32": FLOAT32,
    "int64": INT64,
    "int32": INT64,
    "uint8": INT64,
    "bool": FLOAT32,
}
NO_EFFECT = {
    "seed",
    "stash_type",
    "softmax_precision",
    "storage_order",
    "saturate",
    "round_mode",
}  # on float32
TYPED_LIKE = {"CastLike": 1, "Where": 1, "OneHot": 2}  # which input; for other ops, the first
STEPS_PER_LAYER = 3  # before patterns join them
NODE_COST = 500  # in folded values, so that loops within loops soon end
# What NumPy and Python raise when a node's numbers are nonsense.
MALFORMED_ERRORS = (ValueError, TypeError, IndexError, ArithmeticError)


class Sized(NamedTuple):
    shape: Shape
    axis: int  # of the batch


class Converted(NamedTuple):
    inputs: list[Step]
    outputs: list[tuple[str, Link]]


def convert(source: OnnxGraph, sizes: Mapping[str, Sized]) -> Converted:
    """Converts the graph, or refuses it with every node that is at fault."""
    walk = _Walk(source)
    with np.errstate(all="ignore"):
        inputs = [walk.enter(port, sizes.get(port.name)) for port in source.inputs]
        for node in source.nodes:
            walk.visit(node)
        outputs = [walk.leave(name) for name in source.outputs]
        if walk.faults:
            raise NodesRefused(walk.faults)
        links = recognise([link for link in outputs if link])
    return Converted([step for step in inputs if step], list(zip(source.outputs, links, strict=True)))


def _whole_type(call: Call, which: int) -> DType:
    """Returns the file's type for one of a node's outputs, if that holds whole numbers."""
    if call.op == "Cast":
        return np.dtype(str(call["to"]))
    like = TYPED_LIKE.get(call.op, 0)
    is_position = call.op in ("ArgMax", "ArgMin") or (which > 0 and call.op != "Split")
    return INT64 if is_position or not call.has(like) else call.value(like).file_dtype


def _typed(value: Value, dtype: DType) -> Value:
    if isinstance(value, Known):
        return value
    return replace(value, widened_from=dtype if value.dtype == INT64 and dtype.kind in "iu" else None)


class _Walk:
    def __init__(self, source: OnnxGraph) -> None:
        self.source = source
        # None stands for what a refused node would have given.
        self.values: dict[str, Value | None] = {
            name: Known(array, name) for name, array in source.tensors.items()
        }
        stored = [*source.tensors.values(), *(node.attributes.get("value") for node in source.nodes)]
        own = 8 * sum(array.size for array in stored if isinstance(array, np.ndarray))
        self.folding, self.weights = FoldingBudget(MAX_FOLDED + own), FoldingBudget(MAX_WEIGHTS + own)
        self.faults: list[Fault] = []
        self.batch: int | None = None
        self.steps = 0
        self.moves_batch = source.is_recurrent  # a recurrence gives its results with the batch further in

    def enter(self, port: Port, sized: Sized | None) -> Step | None:
        try:
            require(port.name not in self.values, "is listed twice")
            self.values[port.name] = None
            require(port.dtype in INPUT_TYPES, f"is of type {port.dtype}, and an Input is float32 or int64")
            require(port.shape is not None, "has no stated shape")
            if sized is None:
                raise Unsupported("has no batch axis")
            check_size(sized.shape)
            require(len(sized.shape) <= MAX_AXES)
            self.batch = self.batch or sized.shape[sized.axis]
            require(sized.shape[sized.axis] == self.batch, "has no batch axis of the first input's size")
        except Unsupported as refusal:
            self.faults.append(Fault(port.name, "input", str(refusal)))
            return None
        self.moves_batch |= sized.axis > 0
        sample, dtype = sized.shape[: sized.axis] + sized.shape[sized.axis + 1 :], INPUT_TYPES[port.dtype]
        config = {"shape": list(sample)} | ({"dtype": "int64"} if dtype == INT64 else {})
        step = Step("Input", (), config, [sample], dtype, source=port.name, node=Node("input", port.name))
        rows = Rows(Link(step), sized.shape, self.batch, sized.axis, 1, port.dtype == "bool")
        self.values[port.name] = _typed(rows, np.dtype(port.dtype))
        return step

    def visit(self, node: Node) -> None:
        results: list[Value] = []
        try:
            results = self._results(node)
        except Unsupported as refusal:
            self.faults.append(node.refused(str(refusal)))
        except (EngineError, DTypeError) as error:
            self.faults.append(node.refused(f"does not fit its layer: {str(error).rstrip('.')}"))
        except MALFORMED_ERRORS:
            self.faults.append(node.refused(MALFORMED))
        self.values.update(dict.fromkeys(node.outputs) | dict(zip(node.outputs, results, strict=False)))
        self.steps += attribute_to(node, (each.link for each in results if isinstance(each, Rows)))
        if self.steps > STEPS_PER_LAYER * LAYERS.maximum:
            raise EngineError(LAYERS.passed("This model is"))

    def _results(self, node: Node) -> list[Value]:
        require(node.op in OPERATORS, why_no_layer(node.op))
        require(node.fault is None, node.fault or "")
        for name in (reads := [*filter(None, node.inputs), *node.captured]):
            require(name in self.values, f"reads {quoted(name)}, which nothing before it gives")
        given = [self.values[name] if name else None for name in node.inputs]
        if any(self.values[name] is None for name in reads):
            return []
        if any(isinstance(value, Rows) for value in given):
            for value in given:
                if isinstance(value, Known):
                    self.weights.spend(value.shape)
        call = Call(node, self.source, given, self.folding, self.follow)
        results = operate(call)
        for name in sorted(node.chosen - call.read - NO_EFFECT):
            raise Unsupported(f"sets `{name}`, which its layer has no setting for")
        for which in range(len(results), len(node.outputs)):
            require(not call.wants(which), f"has its output {which} in use, which its layer does not give")
        if node.op in ("Identity", "ConstantOfShape") and isinstance(made := results[0], Known):
            # Exporters store equal weights once, and give each its name this way.
            return [replace(made, source=node.outputs[0] if made.source or node.op != "Identity" else "")]
        if node.op in ("If", "Loop", "Scan"):
            return results
        return [_typed(each, _whole_type(call, which)) for which, each in enumerate(results)]

    def follow(self, body: OnnxGraph, given: list[Value]) -> list[Value]:
        self.folding.spend((len(body.nodes) + 1, NODE_COST))
        outer = self.source, self.values, self.faults
        self.source, self.faults = replace(body, inputs=self.source.inputs), []
        self.values = {name: self.values[name] for name in body.captured}
        try:
            self.values |= {name: Known(array, name) for name, array in body.tensors.items()}
            self.values |= zip((port.name for port in body.inputs), given, strict=True)
            for node in body.nodes:
                self.visit(node)
                for name, op, reason in self.faults:
                    raise Unsupported(f"holds {quoted(name)} ({quoted(op)[1:-1]}), which {reason}")
            results = [value for name in body.outputs if (value := self.values[name]) is not None]
            require(len(results) == len(body.outputs))
            return results
        finally:
            self.source, self.values, self.faults = outer

    def leave(self, name: str) -> Link | None:
        value = self.values.get(name)
        try:
            require(name in self.values, "is given by no node")
            require(value is None or 0 not in value.shape, EMPTY)
            require(not isinstance(value, Known), "does not depend on the values of the inputs")
            if not isinstance(value, Rows):
                return None
            require(value.dtype != "float64", "is of type float64, and an output is float32 or int64")
            if value.batch == 1:
                keeps = self.moves_batch and value.own_axis is not None
                return (value if keeps else value.at(0 if value.shape[:1] == (1,) else None)).link
            in_place = value.own_axis == 0 or (self.moves_batch and value.own_axis is not None)
            require(in_place, "does not have the batch as its first axis")
        except Unsupported as refusal:
            self.faults.append(Fault(name, "output", str(refusal)))
            return None
        return value.link
