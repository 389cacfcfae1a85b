"""Collects ONNX nodes, and the rule that writes each type of layer."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from engine.core.variable import Variable
from engine.errors import EngineError
from engine.kernels.dtypes import FLOAT32, Array, DType, Shape
from engine.ops.tables import Resampling, Sinusoids

_MAX_TABLE_VALUES = 1 << 24


class Value(NamedTuple):
    """An input of a layer."""

    name: str
    shape: Shape  # of one sample
    mask: str | None = None  # rows × positions, true where they are not padding


# A number takes the layer's dtype, and a list is of int64. None leaves an optional input out.
Operand = str | Value | Variable | Array | float | list[int] | None
Rule = Callable[..., str | list[str]]
AnyRule = TypeVar("AnyRule", bound=Rule)

RULES: dict[str, Rule] = {}
"""By exact type, so that a new layer never takes the rule of the class that it derives from."""
ANY_DTYPE: set[str] = set()
"""Runtimes have few kernels for other dtypes than float32, so all other layers compute in that."""
FLOAT64_TOO = {"Exp", "Log", "Sqrt", "Tanh", "Sigmoid", "Softmax"}


def exports(*types: str, any_dtype: bool = False) -> Callable[[AnyRule], AnyRule]:
    """Registers `rule(builder, layer, *values)`, which gives the name of each output."""

    def register(rule: AnyRule) -> AnyRule:
        RULES.update(dict.fromkeys(types, rule))
        ANY_DTYPE.update(types if any_dtype else ())
        return rule

    return register


class Builder:
    def __init__(self, weights: Mapping[Variable, str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._weights = weights
        self._counts: dict[str, int] = {}
        # Of the layer that is being written.
        self.path = ""
        self.dtype: DType = FLOAT32
        self.result: Shape = ()

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        return self.ops(kind, 1, *operands, **attributes)[0]

    def ops(self, kind: str, count: int, *operands: Operand, **attributes: Any) -> list[str]:
        """A node with so many outputs."""
        inputs, outputs = [*map(self._name_of, operands)], [self._fresh(kind) for _ in range(count)]
        while inputs and not inputs[-1]:
            inputs.pop()
        self.nodes.append(helper.make_node(kind, inputs, outputs, outputs[0], **attributes))
        return outputs

    def cast(self, x: Operand, dtype: Any) -> str:
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, x: Operand, shape: Sequence[int]) -> str:
        """Each sample to this shape."""
        return self.op("Reshape", x, [0, *shape])

    def along_channels(self, values: Operand, like: Value) -> str:
        return self.op("Reshape", values, [-1] + [1] * (len(like.shape) - 1))

    def table(self, op: Resampling | Sinusoids) -> Array:
        if np.prod(op.infer().shape, dtype=float) > _MAX_TABLE_VALUES:
            raise EngineError(
                f"`{self.path}` would need a table of over {_MAX_TABLE_VALUES:,} values in an ONNX file. "
                "Download the model for PyTorch instead."
            )
        return op.table()

    def needed_for(self, outputs: Collection[str]) -> tuple[list[NodeProto], set[str]]:
        """The nodes that lead to these values, and every name that they read."""
        nodes, needed = [], set(outputs)
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.output):
                nodes.append(node)
                needed.update(node.input)
        return nodes[::-1], needed

    def _name_of(self, operand: Operand) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        if isinstance(operand, Value):
            return operand.name
        if isinstance(operand, Variable):
            return self._weights[operand]
        if not isinstance(operand, np.ndarray):
            operand = np.array(operand, np.int64 if isinstance(operand, list) else self.dtype)
        self.constants.append(numpy_helper.from_array(operand, self._fresh("constant")))
        return self.constants[-1].name

    def _fresh(self, kind: str) -> str:
        """No name in a document has a slash, so this is none of them."""
        name = f"{self.path}/{kind}"
        count = self._counts[name] = self._counts.get(name, -1) + 1
        return f"{name}_{count}" if count else name
