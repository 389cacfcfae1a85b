"""Builds formulas for the ops that are made of simpler ones. Whatever is constant in one is folded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from engine.formats.onnx_import.call import Call, operate
from engine.formats.onnx_import.graph import Node
from engine.formats.onnx_import.operators.shape import joined, reshaped, taken, transposed
from engine.formats.onnx_import.values import Known, Value
from engine.kernels.dtypes import FLOAT32, INT64, Array, Shape


@dataclass(frozen=True, eq=False)
class Term:
    """A term is a value with the file's axes. A number or an array that meets it takes its type."""

    call: Call
    value: Value

    @classmethod
    def given(cls, call: Call, which: int = 0) -> "Term":
        return cls(call, call.value(which))

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_whole(self) -> bool:
        return self.value.dtype.kind in "iu"

    def like(self, other: "Operand") -> "Term":
        if isinstance(other, Term):
            return other
        return Term(self.call, Known(np.asarray(other, self.value.dtype)))

    def counting(self, size: int, axis: int = 0, rank: int = 1) -> "Term":
        """Returns the whole numbers from 0, along one of so many axes."""
        self.call.folding.spend([size])
        shape = [size if each == axis % rank else 1 for each in range(rank)]
        return Term(self.call, Known(np.arange(size, dtype=INT64).reshape(shape)))

    def op(self, name: str, /, *others: "Operand", **attributes: Any) -> "Term":
        """Applies an ONNX op, with this term as its first input. Its attributes have no defaults here."""
        node = Node(name, self.call.node.name, self.call.node.module, attributes=attributes)
        given: list[Value | None] = [self.value, *(self.like(other).value for other in others)]
        # Without the file's inputs, since the numbers in a formula never wrap around as its uint8 do.
        source = replace(self.call.source, inputs=[])
        (result,) = operate(replace(self.call, node=node, source=source, given=given, read=set()))
        return Term(self.call, result)

    def __add__(self, other: "Operand") -> "Term":
        return self.op("Add", other)

    def __sub__(self, other: "Operand") -> "Term":
        return self.op("Sub", other)

    def __rsub__(self, other: float) -> "Term":
        return self.like(other) - self

    def __mul__(self, other: "Operand") -> "Term":
        return self if isinstance(other, int) and other == 1 else self.op("Mul", other)

    def __truediv__(self, other: "Operand") -> "Term":
        return self.op("Div", other)

    def __mod__(self, other: "Operand") -> "Term":
        return self.op("Mod", other)

    def __neg__(self) -> "Term":
        return self.op("Neg")

    def __lt__(self, other: "Term | float") -> "Term":
        return self.op("Less", other)

    def __gt__(self, other: "Term | float") -> "Term":
        return self.op("Greater", other)

    def __and__(self, other: "Term") -> "Term":
        return self.op("And", other)

    def equals(self, other: "Operand") -> "Term":
        return self.op("Equal", other)

    def where(self, test: "Term", otherwise: "Operand") -> "Term":
        return test.op("Where", self, self.like(otherwise))

    def unless(self, test: "Term", instead: "Operand") -> "Term":
        return test.op("Where", self.like(instead), self)

    def clipped(self, low: float, high: float) -> "Term":
        return self.op("Max", low).op("Min", high)

    def whole(self) -> "Term":
        return self.op("Cast", to=INT64.name)

    def real(self) -> "Term":
        return self.op("Cast", to=FLOAT32.name)

    def from_start(self, size: int) -> "Term":
        """Returns these positions counted from the start, where negative ones count from the end."""
        positions = self.whole()
        return positions.unless(positions < 0, positions + size)

    def reduced(self, name: str, *axes: int, keepdims: bool = False) -> "Term":
        return self.op(f"Reduce{name}", axes=list(axes), keepdims=keepdims)

    def reshaped(self, *shape: int) -> "Term":
        return Term(self.call, reshaped(self.call, self.value, shape))

    def unsqueezed(self, *axes: int) -> "Term":
        return self.op("Unsqueeze", axes=list(axes))

    def moved(self, axis: int, to: int) -> "Term":
        order = list(range(self.rank))
        order.insert(to % self.rank, order.pop(axis))
        return Term(self.call, transposed(self.value, order))

    def taken(self, axis: int, positions: Sequence[int]) -> "Term":
        return Term(self.call, taken(self.call, self.value, axis % self.rank, positions))

    def at(self, axis: int, position: int) -> "Term":
        return self.taken(axis, [position]).op("Squeeze", axes=[axis])

    def reversed(self, axis: int) -> "Term":
        return self.taken(axis, range(self.shape[axis])[::-1])

    def joined(self, axis: int, *others: "Term") -> "Term":
        return Term(self.call, joined(self.call, [x.value for x in (self, *others)], axis % self.rank))

    def filled(self, number: float, shape: Sequence[int]) -> "Term":
        """Returns a constant of this term's type."""
        self.call.folding.spend(shape)
        return self.like(np.broadcast_to(np.asarray(number, self.value.dtype), shape))

    def times(self, table: Array) -> "Term":
        """Multiplies the last axis by a fixed matrix, which does not train as a Linear would."""
        x = self.unsqueezed(-2) if self.rank < 3 else self
        return x.op("MatMul", table[(None,) * (x.rank - 2)]).reshaped(*self.shape[:-1], table.shape[1])


Operand = Term | Array | float
