"""Defines where values enter a graph, and where they are kept."""

from collections.abc import Sequence

import numpy.typing as npt

from engine.core.dispatch import apply, as_tensors, tensor
from engine.core.op import Assign, Placeholder
from engine.core.reduce import broadcast_to
from engine.core.tensor import Operand, Tensor
from engine.core.variable import Variable
from engine.kernels.dtypes import FLOAT32, as_dtype


def placeholder(
    shape: Sequence[int | None] | None, dtype: npt.DTypeLike = FLOAT32, name: str | None = None
) -> Tensor:
    """Returns a tensor to be fed. None, for a size or for the whole shape, takes that from what is fed."""
    sizes = None if shape is None else tuple(-1 if size is None else size for size in shape)
    return apply(Placeholder(sizes, as_dtype(dtype)), name=name)


def zeros(shape: Sequence[int], dtype: npt.DTypeLike = FLOAT32) -> Tensor:
    return broadcast_to(tensor(0, dtype), shape)


def assign(variable: Variable, value: Operand, name: str | None = None) -> Tensor:
    """Assigns to a variable and returns the new value. Nodes that stand after this one read it too."""
    if not isinstance(variable, Variable):
        raise TypeError(f"Only a variable can be assigned to, not {variable!r}.")
    return apply(Assign(), *as_tensors(variable, value), name=name)
