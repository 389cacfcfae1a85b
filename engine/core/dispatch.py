"""Calls an op: finds the graph, and turns plain values into tensors."""

import numpy as np
import numpy.typing as npt

from engine.core.graph import Graph, ImplicitGraph, get_default_graph
from engine.core.op import Const, Op
from engine.core.tensor import Operand, Tensor
from engine.errors import DTypeError, EngineError
from engine.kernels.dtypes import FLOAT32, FLOAT64, Array, as_dtype, is_float


def apply(op: Op, *inputs: Tensor, name: str | None = None) -> Tensor:
    return apply_many(op, *inputs, name=name)[0]


def apply_many(op: Op, *inputs: Tensor, name: str | None = None) -> list[Tensor]:
    return graph_of(*inputs).add(op, inputs, name).outputs


def graph_of(*tensors: Tensor) -> Graph:
    """Returns the default graph or, if that is the implicit one, the graph that the tensors wait in."""
    graph = get_default_graph()
    for tensor in tensors:
        if tensor.node is not None and tensor.node.graph is not graph and not tensor.has_value:
            if not isinstance(graph, ImplicitGraph):
                raise EngineError(f"`{tensor.name}` belongs to another graph.")
            graph = tensor.node.graph
    return graph


def tensor(value: npt.ArrayLike, dtype: npt.DTypeLike | None = None, name: str | None = None) -> Tensor:
    return apply(Const(as_array(value, dtype)), name=name)


def as_array(value: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> Array:
    """Returns a copy of `value`. An array keeps its dtype, and Python's floats become float32."""
    array = np.array(value, dtype=None if dtype is None else as_dtype(dtype), order="C")
    if dtype is None and array.dtype == FLOAT64 and not isinstance(value, np.ndarray):
        array = array.astype(FLOAT32)
    as_dtype(array.dtype)
    if array.size == 0:
        raise EngineError(f"A tensor needs at least one element, but its shape is {array.shape}.")
    return array


def as_tensors(*operands: Operand) -> list[Tensor]:
    """Returns the operands as tensors. Plain values take the dtype of the tensors beside them."""
    given = [operand for operand in operands if isinstance(operand, Tensor)]
    if len(given) == len(operands):
        return given
    dtype = next((known.dtype for known in given if known.is_initialized), FLOAT32 if given else None)
    has_floats = any(
        not isinstance(operand, Tensor) and is_float(np.asarray(operand).dtype) for operand in operands
    )
    if has_floats and dtype is not None and not is_float(dtype):
        raise DTypeError(f"A tensor of {dtype} cannot be combined with a float. Use `astype`.")
    with graph_of(*given).as_default():
        return [operand if isinstance(operand, Tensor) else tensor(operand, dtype) for operand in operands]
