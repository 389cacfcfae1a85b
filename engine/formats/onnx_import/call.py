"""Presents one node, as its operator sees it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from engine.formats.onnx_import.errors import MALFORMED, TOO_LARGE, Unsupported, require
from engine.formats.onnx_import.graph import Node, OnnxGraph
from engine.formats.onnx_import.values import Known, Rows, Value
from engine.kernels.dtypes import FLOAT32, Array

# A few bytes can ask for a constant of any size. These count elements, beyond a multiple of the file's own.
MAX_FOLDED = 2**24
MAX_WEIGHTS = 2**28
MAX_AXES = 16
MAX_LIST_LENGTH = 10_000

Results = Value | Sequence[Value]
Operator = Callable[["Call"], Results]
AnyOperator = TypeVar("AnyOperator", bound=Operator)
OPERATORS: dict[str, Operator] = {}
ON_WHOLE_NUMBERS: dict[str, Operator] = {}  # for the ops whose usual layers take floats alone
ON_FLOAT64: dict[str, Operator] = {}  # no other op takes it


def operator(*names: str) -> Callable[[AnyOperator], AnyOperator]:
    def register(function: AnyOperator) -> AnyOperator:
        OPERATORS.update(dict.fromkeys(names, function))
        return function

    return register


@dataclass
class FoldingBudget:
    left: int

    def spend(self, shape: Sequence[int]) -> None:
        """Charges an array of this shape to the allowance, before it is allocated."""
        require(len(shape) <= MAX_AXES and min(shape, default=0) >= 0)
        require((count := math.prod(max(size, 1) for size in shape)) <= self.left, TOO_LARGE)
        self.left -= count


@dataclass
class Call:
    node: Node
    source: OnnxGraph
    given: list[Value | None]
    folding: FoldingBudget
    follow: Callable[
        [OnnxGraph, list[Value]], list[Value]
    ]  # gives the outputs of a graph that the node holds
    read: set[str] = field(default_factory=set)

    def __getitem__(self, attribute: str) -> Any:
        """Returns an attribute. An unread one refuses its node, so a later opset's additions are heeded."""
        self.read.add(attribute)
        return self.node.attributes.get(attribute)

    @property
    def op(self) -> str:
        return self.node.op

    @property
    def has_whole_numbers(self) -> bool:
        """Returns whether all inputs are true integers.

        An Input widens uint8, whose sums would wrap around.
        """
        is_widened = any(port.dtype == "uint8" for port in self.source.inputs)
        return not is_widened and all(each.dtype.kind == "i" for each in self.given if each is not None)

    def has(self, which: int) -> bool:
        return which < len(self.given) and self.given[which] is not None

    def wants(self, which: int) -> bool:
        return which < len(self.node.outputs) and self.node.outputs[which] in self.source.needed

    def value(self, which: int = 0) -> Value:
        value = self.given[which]
        if value is None:
            raise Unsupported(MALFORMED)
        return value

    def values(self) -> list[Value]:
        return [self.value(which) for which in range(len(self.given))]

    def rows(self, which: int = 0) -> Rows:
        value = self.value(which)
        if isinstance(value, Known):
            raise Unsupported("works on a constant, and is not among the ops that are folded")
        return floats(value)

    def known(self, which: int) -> Known:
        value = self.value(which)
        if isinstance(value, Rows):
            raise Unsupported(
                f"needs a constant as its input {which}, but that comes from the model's inputs"
            )
        return value

    def weight(self, which: int) -> Array:
        array = self.known(which).array
        require(array.dtype == FLOAT32, f"has {array.dtype} weights, and layers take float32")
        return array

    def setting(self, attribute: str, which: int) -> Any:
        """Returns as plain numbers what is an attribute in older opsets and an input in later ones."""
        if not self.has(which):
            return self[attribute]
        array = self.known(which).array
        require(array.size <= MAX_LIST_LENGTH)
        return array.reshape(-1).tolist()

    def number(self, attribute: str, which: int) -> Any:
        value = self.setting(attribute, which)
        require(not isinstance(value, list) or len(value) == 1)
        return value[0] if isinstance(value, list) else value


def operate(call: Call) -> list[Value]:
    is_computed = any(isinstance(value, Rows) for value in call.given)
    is_whole = call.op in ON_WHOLE_NUMBERS and is_computed and call.has_whole_numbers
    is_double = any(isinstance(value, Rows) and value.dtype == "float64" for value in call.given)
    operators = ON_FLOAT64 if is_double else ON_WHOLE_NUMBERS if is_whole else OPERATORS
    require(call.op in operators, "computes with float64, and its layers take float32")
    made = operators[call.op](call)
    return [made] if isinstance(made, Value) else [*made]


def floats(x: Rows) -> Rows:
    require(x.link.step.dtype == FLOAT32, f"computes with {x.link.step.dtype}, and layers take float32")
    return x


def axis_of(axis: int, rank: int) -> int:
    require(isinstance(axis, int) and -rank <= axis < rank)
    return axis % rank


def axes_of(axes: Sequence[int], rank: int) -> list[int]:
    found = [axis_of(axis, rank) for axis in axes]
    require(len(set(found)) == len(found))
    return found
