"""Defines tensors, and the nodes that produce them."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy.typing as npt

from engine.core.op import Op, Spec
from engine.errors import EngineError
from engine.kernels.dtypes import Array, DType, Shape, as_dtype, is_float

if TYPE_CHECKING:
    from engine.core.graph import Graph


class _Batch(int):
    """The batch is the one symbolic size: a prime too large to meet by chance, so shape arithmetic works."""

    def __repr__(self) -> str:
        return "batch"


BATCH: int = _Batch(2**31 + 11)
_serials = itertools.count()


class Node:
    def __init__(
        self, graph: Graph, name: str, op: Op, inputs: Sequence[Tensor], specs: Sequence[Spec | None]
    ) -> None:
        self.graph, self.name, self.op = graph, name, op
        self.specs = tuple(specs)
        self._sources: list[Tensor | tuple[Node, int]] = list(inputs)
        self._upstream: weakref.WeakSet[Tensor] | None = None
        self.control_inputs: tuple[Node, ...] = ()
        self.device = ""
        self.values: list[Array] | None = None  # once evaluated eagerly
        self.definition: Any = None  # the GraphDef node that it was read from
        self.serial = next(_serials)
        # Held weakly, so that there is no cycle and an eager node goes with its last tensor.
        self._outputs: dict[int, weakref.ref[Tensor]] = {}

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return tuple([each[0].output(each[1]) if isinstance(each, tuple) else each for each in self._sources])

    def replace_inputs(self, replacements: Mapping[Tensor, Tensor]) -> None:
        """Makes the node read other tensors, which must have the same specs and be made before it."""
        self._sources = [replacements.get(source, source) for source in self.inputs]

    def keep_history_while_needed(self) -> None:
        """Keeps the node's history only while someone holds a float tensor in it to ask a gradient for."""
        self._upstream = weakref.WeakSet()
        for number, source in enumerate(self.inputs):
            if is_float(source.dtype):
                self._upstream.add(source)
            if (node := source.node) is not None and node._upstream is not None:
                self._sources[number] = (node, source.index)  # which does not hold the tensor itself
                self._upstream |= node._upstream
                if not node._upstream:
                    node._sources = []

    def output(self, index: int = 0) -> Tensor:
        known = self._outputs[index]() if index in self._outputs else None
        return known or self.adopt(Tensor(self.specs[index]), index)

    def adopt(self, tensor: Tensor, index: int = 0) -> Tensor:
        tensor.node, tensor.index = self, index
        self._outputs[index] = weakref.ref(tensor)
        return tensor

    @property
    def outputs(self) -> list[Tensor]:
        return [self.output(index) for index in range(len(self.specs))]

    def __repr__(self) -> str:
        return f"<Node {self.name} {self.op.name}>"


class Tensor:
    """A tensor is one output of a node. If it was made eagerly, it also has a value."""

    __array_ufunc__ = None  # `array * tensor` then comes to __rmul__

    def __init__(self, spec: Spec | None) -> None:
        self._spec = spec
        self.node: Node | None = None
        self.index = 0
        # For a batch of padded sequences: which positions are real, as (batch, length) of bool.
        self.mask: Tensor | None = None

    @property
    def spec(self) -> Spec:
        if self._spec is None:
            raise EngineError(
                f"{self!r} has no shape yet: a parameter gets one at setup, and a placeholder when fed."
            )
        return self._spec

    @property
    def is_initialized(self) -> bool:
        """Returns whether the tensor has a shape."""
        return self._spec is not None

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def name(self) -> str | None:
        if self.node is None:
            return None
        return f"{self.node.name}:{self.index}" if self.index else self.node.name

    @property
    def has_value(self) -> bool:
        return self.node is not None and self.node.values is not None

    def numpy(self) -> Array:
        """Returns a copy of the tensor's value."""
        if self.node is None or self.node.values is None:
            raise EngineError(f"`{self.name}` is part of a graph and has no value yet. Use `graph.run`.")
        return self.node.values[self.index].copy()

    def backward(self) -> None:
        """Adds this loss's gradient to the `grad` of every trainable variable that it depends on."""
        gradients.accumulate_gradients(self)

    def astype(self, dtype: npt.DTypeLike) -> Tensor:
        """Returns a copy with another dtype. Floats become integers by truncation toward zero."""
        return elementwise.cast(self, as_dtype(dtype))

    def reshape(self, shape: Sequence[int]) -> Tensor:
        """Returns the same elements in another shape, in which one size may be -1."""
        rest = self.size // max(1, math.prod(size for size in shape if size != -1))
        return shape_ops.reshape(self, tuple(rest if size == -1 else size for size in shape))

    def transpose(self, axes: Sequence[int] | None = None) -> Tensor:
        return shape_ops.transpose(self, tuple(reversed(range(self.ndim)) if axes is None else axes))

    def __add__(self, other: Operand) -> Tensor:
        return elementwise.add(self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return elementwise.add(other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return elementwise.subtract(self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return elementwise.subtract(other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return elementwise.multiply(self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return elementwise.multiply(other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        return elementwise.divide(self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return elementwise.divide(other, self)

    def __neg__(self) -> Tensor:
        return self * -1

    def __lt__(self, other: Operand) -> Tensor:
        return elementwise.less(self, other)

    def __gt__(self, other: Operand) -> Tensor:
        return elementwise.less(other, self)

    def __le__(self, other: Operand) -> Tensor:
        return elementwise.less_equal(self, other)

    def __ge__(self, other: Operand) -> Tensor:
        return elementwise.less_equal(other, self)

    def __pow__(self, exponent: Operand) -> Tensor:
        return elementwise.power(self, exponent)

    def __repr__(self) -> str:
        spec = "no shape" if self._spec is None else f"{self.shape} {self.dtype}"
        return f"<{type(self).__name__} {self.name or ''} {spec}>"


Operand = Tensor | npt.ArrayLike

# A tensor's methods call ops, and ops take tensors, so these imports follow the classes.
from engine.core import elementwise, gradients  # noqa: E402
from engine.core import shape as shape_ops  # noqa: E402
