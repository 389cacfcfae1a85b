"""Defines the rules that an op carries, and the few ops that the graph itself understands."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from engine.errors import DTypeError, EngineError, ShapeError, show_shape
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
    """An op is a dataclass of attributes, with its shape rule, its lowering and its gradient."""

    by_name: ClassVar[dict[str, type[Op]]] = {}

    # `infer(*specs)` gives a Spec, and `lower(program, *buffers)` a Buffer; several outputs come as a list.
    infer: Callable[..., Spec | Sequence[Spec | None] | None]
    lower: Callable[..., Buffer | list[Buffer]]

    def __init_subclass__(cls) -> None:
        Op.by_name[cls.__name__] = cls

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def output_count(self) -> int:
        """Returns the number of outputs, for where an input's shape is unknown and `infer` cannot say."""
        return 1

    def multiply_adds(self, node: Node) -> int:
        """Returns the multiply-adds of the node's matrix products."""
        return 0

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor | None:
        """Returns the gradient of one input, given that of the first output, or None if nothing flows."""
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
    """Stands for a value that is fed. With no shape, or a size of -1, it takes that from the value."""

    shape: Shape | None
    dtype: DType

    def infer(self) -> Spec | None:
        return None if self.shape is None or -1 in self.shape else Spec(self.shape, self.dtype)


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
            return program.scalar(expr.const(self.value.item(), self.value.dtype))
        return program.constant(self.value)


@dataclass(frozen=True)
class Assign(Op):
    """Gives a variable, its first input, a new value, which is also its output."""

    def infer(self, variable: Spec, value: Spec) -> Spec:
        if value.shape != variable.shape:
            raise ShapeError(f"a value of shape {show_shape(variable.shape)}", [value.shape])
        if value.dtype != variable.dtype:
            raise DTypeError(f"A {variable.dtype} variable cannot take a {value.dtype} value. Use `astype`.")
        return value

    def lower(self, program: Program, variable: Buffer, value: Buffer) -> Buffer:
        return value


@dataclass(frozen=True, eq=False)
class Foreign(Op):
    """Keeps an op from a GraphDef that is not one of ours. It runs if it has a translation."""

    translations: ClassVar[dict[str, Callable[..., list[Array]]]] = {}

    kind: str
    attributes: Mapping[str, Any]
    outputs: int

    @property
    def name(self) -> str:
        return self.kind

    @property
    def output_count(self) -> int:
        return self.outputs

    def infer(self, *specs: Spec) -> Sequence[Spec | None]:
        return list(specs[:1]) if self.kind == "Identity" else [None] * self.outputs

    def evaluate(self, *arrays: Array) -> list[Array]:
        return self.translations[self.kind](self.attributes, *arrays)

    def lower(self, program: Program, *inputs: Buffer) -> Buffer:
        raise EngineError(f"The op {self.kind} runs only node by node, in `Graph.run`.")

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor | None:
        return grad if self.kind == "Identity" else super().gradient(node, which, grad)
