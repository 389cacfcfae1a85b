"""Defines matrix products, as one einsum-like op."""

import math
import string
from dataclasses import dataclass

from engine.core.dispatch import apply, as_tensors
from engine.core.elementwise import broadcast_shapes, common_dtype
from engine.core.op import Op, Spec
from engine.core.reduce import broadcast_to
from engine.core.tensor import Node, Operand, Tensor
from engine.errors import DTypeError, ShapeError
from engine.kernels import expr
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import Shape, is_float
from engine.kernels.index import over
from engine.plan import Program


@dataclass(frozen=True)
class Contract(Op):
    """Computes an einsum. Each field has a letter for each axis, and every letter is in two or more."""

    left: str
    right: str
    result: str

    def sizes(self, a: Shape, b: Shape) -> dict[str, int]:
        pairs = set(zip(self.left + self.right, a + b, strict=False))
        if (len(a), len(b)) != (len(self.left), len(self.right)) or len(dict(pairs)) < len(pairs):
            raise ShapeError(f"shapes that fit {self.left},{self.right}->{self.result}", [a, b])
        return dict(zip(self.left + self.right, a + b, strict=True))

    def infer(self, a: Spec, b: Spec) -> Spec:
        if not is_float(common_dtype(self, a, b)):
            raise DTypeError(f"A matrix product cannot take {a.dtype} values. Use `astype`.")
        sizes = self.sizes(a.shape, b.shape)
        return Spec(tuple(sizes[letter] for letter in self.result), a.dtype)

    def multiply_adds(self, node: Node) -> int:
        return math.prod(self.sizes(node.inputs[0].shape, node.inputs[1].shape).values())

    def lower(self, program: Program, a: Buffer, b: Buffer) -> Buffer:
        index = {letter: over(size) for letter, size in self.sizes(a.shape, b.shape).items()}
        product = expr.dot(
            expr.load(a, [index[letter] for letter in self.left]),
            expr.load(b, [index[letter] for letter in self.right]),
            [index[letter] for letter in index if letter not in self.result],
        )
        return program.compute([index[letter] for letter in self.result], product)

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor:
        a, b = node.inputs
        if which == 0:
            return apply(Contract(self.result, self.right, self.left), grad, b)
        return apply(Contract(self.left, self.result, self.right), a, grad)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Returns `x · weightᵀ + bias` over the last axis."""
    leading = string.ascii_uppercase[: x.ndim - 1]
    product = apply(Contract(leading + "i", "oi", leading + "o"), x, weight)
    return product if bias is None else product + bias


def matmul(a: Operand, b: Operand, name: str | None = None) -> Tensor:
    """Multiplies the last two axes as matrices; the others broadcast."""
    a, b = as_tensors(a, b)
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-2]:
        raise ShapeError("matrices whose inner sizes agree", [a.shape, b.shape])
    batch = broadcast_shapes([a.shape[:-2], b.shape[:-2]])
    leading = string.ascii_uppercase[: len(batch)]
    a, b = broadcast_to(a, batch + a.shape[-2:]), broadcast_to(b, batch + b.shape[-2:])
    return apply(Contract(leading + "mk", leading + "kn", leading + "mn"), a, b, name=name)
