"""Where values enter a graph, and where they are kept."""

from collections.abc import Sequence

import numpy.typing as npt

from engine.core.dispatch import apply, as_tensors
from engine.core.op import Assign, Placeholder
from engine.core.tensor import Operand, Tensor
from engine.core.variable import Variable
from engine.kernels.dtypes import FLOAT32, as_dtype


def placeholder(shape: Sequence[int], dtype: npt.DTypeLike = FLOAT32, name: str | None = None) -> Tensor:
    return apply(Placeholder(tuple(shape), as_dtype(dtype)), name=name)


def assign(variable: Variable, value: Operand, name: str | None = None) -> Tensor:
    """Gives the new value. Nodes that stand after this one read it too."""
    if not isinstance(variable, Variable):
        raise TypeError(f"Only a variable can be assigned to, not {variable!r}.")
    return apply(Assign(), *as_tensors(variable, value), name=name)
