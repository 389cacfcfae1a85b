"""Defines the ops that cut tensors apart and put them together. Each is another's gradient."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from engine.core.dispatch import apply, apply_many
from engine.core.elementwise import common_dtype
from engine.core.op import Op, Spec
from engine.core.reduce import axes_of
from engine.core.tensor import Node, Tensor
from engine.errors import ShapeError
from engine.kernels import expr
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import Shape
from engine.kernels.index import Index, grid
from engine.ops.state import zeros
from engine.ops.windows import padded
from engine.plan import Program


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _shifted(index: Sequence[Index], axis: int, start: int) -> list[Index]:
    return [i + start if number == axis else i for number, i in enumerate(index)]


@dataclass(frozen=True)
class Split(Op):
    axis: int
    sizes: Shape

    @property
    def output_count(self) -> int:
        return len(self.sizes)

    def infer(self, x: Spec) -> list[Spec]:
        if sum(self.sizes) != x.shape[self.axis] or min(self.sizes) < 1:
            raise ShapeError(f"an axis as long as its parts {list(self.sizes)} together", [x.shape])
        return [Spec(_resized(x.shape, self.axis, size), x.dtype) for size in self.sizes]

    def lower(self, program: Program, x: Buffer) -> list[Buffer]:
        parts = []
        for size, start in zip(self.sizes, itertools.accumulate(self.sizes, initial=0), strict=False):
            index = grid(_resized(x.shape, self.axis, size))
            parts.append(program.compute(index, expr.load(x, _shifted(index, self.axis, start))))
        return parts

    def gradients(
        self, node: Node, grads: Sequence[Tensor | None], wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        return [
            concat(
                [grad or zeros(*part.spec) for grad, part in zip(grads, node.outputs, strict=True)], self.axis
            )
        ]


@dataclass(frozen=True)
class Concat(Op):
    axis: int

    def infer(self, *specs: Spec) -> Spec:
        if len({(len(spec.shape), _resized(spec.shape, self.axis, 0)) for spec in specs}) > 1:
            raise ShapeError(
                "inputs that agree on every axis but the one that it joins", [spec.shape for spec in specs]
            )
        size = sum(spec.shape[self.axis] for spec in specs)
        return Spec(_resized(specs[0].shape, self.axis, size), common_dtype(self, *specs))

    def lower(self, program: Program, *parts: Buffer) -> Buffer:
        result, start = program.buffer(*self.infer(*(Spec(part.shape, part.dtype) for part in parts))), 0
        for part in parts:
            index = grid(part.shape)
            program.write((result, _shifted(index, self.axis, start), expr.load(part, index)))
            start += part.shape[self.axis]
        return result

    def gradients(
        self, node: Node, grads: Sequence[Tensor | None], wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        assert grads[0] is not None
        parts = split(grads[0], [part.shape[self.axis] for part in node.inputs], self.axis)
        return [part if is_wanted else None for part, is_wanted in zip(parts, wanted, strict=True)]


@dataclass(frozen=True)
class Pad(Op):
    padding: tuple[tuple[int, int], ...]

    def infer(self, x: Spec) -> Spec:
        if len(self.padding) != len(x.shape) or min(map(min, self.padding), default=0) < 0:
            raise ShapeError(f"{len(self.padding)} axes, and amounts from 0 up", [x.shape])
        return Spec(
            tuple(size + sum(amounts) for size, amounts in zip(x.shape, self.padding, strict=True)), x.dtype
        )

    def lower(self, program: Program, x: Buffer) -> Buffer:
        return padded(program, x, self.padding)

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor:
        for axis, (size, (before, _)) in enumerate(zip(node.inputs[0].shape, self.padding, strict=True)):
            grad = narrow(grad, axis, before, before + size)
        return grad


def split(x: Tensor, sizes: Sequence[int], axis: int = 0) -> list[Tensor]:
    return apply_many(Split(axes_of(x, axis)[0], tuple(sizes)), x)


def concat(parts: Sequence[Tensor], axis: int = 0, name: str | None = None) -> Tensor:
    return apply(Concat(axes_of(parts[0], axis)[0]), *parts, name=name)


def narrow(x: Tensor, axis: int, start: int, stop: int) -> Tensor:
    sizes = [size for size in (start, stop - start, x.shape[axis] - stop) if size]
    return x if len(sizes) == 1 else split(x, sizes, axis)[1 if start else 0]


def pad(x: Tensor, padding: Sequence[tuple[int, int]], name: str | None = None) -> Tensor:
    """Adds zeros before and after each axis."""
    return apply(Pad(tuple(padding)), x, name=name)
