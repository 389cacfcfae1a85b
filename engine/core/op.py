"""The rules that an op carries, and the few ops that the graph itself understands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from engine.errors import EngineError, ShapeError, show_shape
from engine.kernels import expr
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import Array, DType, Shape
from engine.plan import Program

if TYPE_CHECKING:
    from engine.core.tensor import Node, Tensor


class Spec(NamedTuple):
    shape: Shape
    dtype: DType


class Op:
    """A dataclass of attributes, with its shape rule, its lowering and its gradient."""

    by_name: ClassVar[dict[str, type[Op]]] = {}

    # `infer(*specs)` gives a Spec, and `lower(program, *buffers)` a Buffer; several outputs come as a list.
    infer: Callable[..., Spec | list[Spec]]
    lower: Callable[..., Buffer | list[Buffer]]

    def __init_subclass__(cls) -> None:
        Op.by_name[cls.__name__] = cls

    @property
    def name(self) -> str:
        return type(self).__name__

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor | None:
        """The gradient of one input, given that of the first output. None means that nothing flows."""
        raise EngineError(f"The op {self.name} has no gradient.")

    def gradients(
        self, node: Node, grads: Sequence[Tensor | None], wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        grad = grads[0]
        return [
            self.gradient(node, which, grad) if is_wanted and grad is not None else None
            for which, is_wanted in enumerate(wanted)
        ]


def listed(result: Any) -> list[Any]:
    return result if isinstance(result, list) else [result]


@dataclass(frozen=True)
class Placeholder(Op):
    shape: Shape
    dtype: DType

    def infer(self) -> Spec:
        return Spec(self.shape, self.dtype)


@dataclass(frozen=True)
class VariableV2(Op):
    """Stands in the graph for a variable that was made there."""

    shape: Shape
    dtype: DType

    def infer(self) -> Spec:
        return Spec(self.shape, self.dtype)


@dataclass(frozen=True, eq=False)
class Const(Op):
    value: Array

    def infer(self) -> Spec:
        return Spec(self.value.shape, self.value.dtype)

    def lower(self, program: Program) -> Buffer:
        if self.value.ndim == 0:
            return program.compute((), expr.const(self.value.item(), self.value.dtype))
        return program.constant(self.value)


@dataclass(frozen=True)
class Assign(Op):
    """Its inputs are a variable and the new value, which is also its output."""

    def infer(self, variable: Spec, value: Spec) -> Spec:
        if value.shape != variable.shape:
            raise ShapeError(f"a value of shape {show_shape(variable.shape)}", [value.shape])
        if value.dtype != variable.dtype:
            raise TypeError(f"A {variable.dtype} variable cannot take a {value.dtype} value. Use `astype`.")
        return value

    def lower(self, program: Program, variable: Buffer, value: Buffer) -> Buffer:
        return value
