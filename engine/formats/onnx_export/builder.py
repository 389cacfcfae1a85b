"""Collects ONNX nodes, and the overrides that write some types of layer more tidily than their ops."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from engine.core.tensor import BATCH, Tensor
from engine.core.variable import Variable
from engine.formats.idioms import constant_value
from engine.formats.op_trace import Unexportable, batch_axis_in, batch_terms
from engine.kernels.dtypes import FLOAT32, Array, DType, Shape
from engine.ops.tables import Resampling, Sinusoids

_MAX_TABLE_VALUES = 1 << 24


class Value(NamedTuple):
    """Describes an input of an override."""

    name: str
    shape: Shape  # of one sample
    mask: str | None = None  # rows × positions, true where they are not padding


# A number takes the layer's dtype, and a list is of int64. None leaves an optional input out.
Operand = str | Value | Tensor | Array | float | list[int] | None
Rule = Callable[..., Any]
AnyRule = TypeVar("AnyRule", bound=Rule)

OVERRIDES: dict[str, Rule] = {}
"""Overrides go by exact type, so that a new layer never takes that of the class that it derives from."""
ANY_DTYPE: set[str] = set()
"""These overrides take any dtype. All others compute in float32, for which runtimes have kernels."""


def overrides(*types: str, any_dtype: bool = False) -> Callable[[AnyRule], AnyRule]:
    """Registers `rule(builder, layer, *values)`, which names each output, or returns None to decline."""

    def register(rule: AnyRule) -> AnyRule:
        OVERRIDES.update(dict.fromkeys(types, rule))
        ANY_DTYPE.update(types if any_dtype else ())
        return rule

    return register


def value_info(name: str, x: Tensor) -> ValueInfoProto:
    sizes = ["batch" if size == BATCH else size if size % BATCH else None for size in x.shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), sizes)


def with_inner_nodes(node: NodeProto) -> Iterator[NodeProto]:
    """Yields the node and those of its subgraphs, which may read the values around it."""
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from with_inner_nodes(inner)


class Builder:
    def __init__(self, weights: Mapping[Variable, str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names: dict[Tensor, str] = dict(weights.items())
        self._counts: dict[str, int] = {}
        # These describe the layer that is being written.
        self.layer_inputs: list[Tensor] = []
        self.path = ""
        self.dtype: DType = FLOAT32
        self.result: Shape = ()

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        return self.ops(kind, 1, *operands, **attributes)[0]

    def ops(self, kind: str, count: int, *operands: Operand, **attributes: Any) -> list[str]:
        """Adds a node with so many outputs, and returns their names."""
        inputs, outputs = [*map(self.name_of, operands)], [self.fresh_name(kind) for _ in range(count)]
        while inputs and not inputs[-1]:
            inputs.pop()
        self.nodes.append(helper.make_node(kind, inputs, outputs, outputs[0], **attributes))
        return outputs

    def cast(self, x: Operand, dtype: Any) -> str:
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, x: Operand, shape: Sequence[int]) -> str:
        """Gives each sample this shape."""
        return self.op("Reshape", x, [0, *shape])

    def along_channels(self, values: Operand, sample: Shape) -> str:
        return self.op("Reshape", values, [-1] + [1] * (len(sample) - 1))

    def sizes(self, sizes: Sequence[int]) -> Operand:
        """Returns a list of sizes, in which multiples of the batch size are computed when the model runs."""
        terms = [*map(batch_terms, sizes)]
        if not any(power for _, power in terms):
            return [*sizes]
        x, axis, multiple = batch_axis_in(self.layer_inputs)
        batch = self.op("Shape", x, start=axis, end=axis + 1)
        batch = batch if multiple == 1 else self.op("Div", batch, [multiple])
        parts: list[Operand] = []
        for factor, power in terms:
            part: Operand = batch if power and factor == 1 else [factor]
            for _ in range(power - 1 if factor == 1 else power):
                part = self.op("Mul", batch, part)
            parts.append(part)
        return self.op("Concat", *parts, axis=0) if parts[1:] else parts[0]

    def table(self, op: Resampling | Sinusoids) -> Array:
        if np.prod(op.infer().shape, dtype=float) > _MAX_TABLE_VALUES:
            raise Unexportable(
                f"would need a table of over {_MAX_TABLE_VALUES:,} values. "
                "Download the model for PyTorch instead."
            )
        return op.table()

    def assign(self, tensors: Sequence[Tensor], names: str | Sequence[str], convert: bool = False) -> None:
        """Records which values hold these tensors. With `convert`, each is cast to its tensor's dtype."""
        for x, name in zip(tensors, [names] if isinstance(names, str) else names, strict=True):
            self._names[x] = self.cast(name, x.dtype) if convert else name

    def needed_for(self, outputs: Collection[str]) -> tuple[list[NodeProto], set[str]]:
        """Returns the nodes that lead to these values, and every name that they read."""
        nodes, needed = [], set(outputs)
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.output):
                nodes.append(node)
                needed.update(name for each in with_inner_nodes(node) for name in each.input)
        return nodes[::-1], needed

    def name_of(self, operand: Operand) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        if isinstance(operand, Value):
            return operand.name
        if isinstance(operand, Tensor):
            if operand not in self._names:
                if (value := constant_value(operand)) is None:
                    raise Unexportable("reads a variable that it does not own. Assign that to an attribute.")
                self._names[operand] = self.name_of(value)
            return self._names[operand]
        if not isinstance(operand, np.ndarray):
            operand = np.array(operand, np.int64 if isinstance(operand, list) else self.dtype)
        self.constants.append(numpy_helper.from_array(operand, self.fresh_name("constant")))
        return self.constants[-1].name

    def fresh_name(self, kind: str) -> str:
        """Returns an unused name. It has a slash, which no name in a document has."""
        name = f"{self.path}/{kind}"
        count = self._counts[name] = self._counts.get(name, -1) + 1
        return f"{name}_{count}" if count else name
