"""Defines variables, which keep a value between runs, and their initializers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import numpy.typing as npt

from engine.backends.base import aligned_zeros
from engine.core.op import Spec
from engine.core.tensor import Tensor
from engine.errors import StoredShapeError, show_shape
from engine.kernels.buffer import Order, row_major
from engine.kernels.dtypes import FLOAT32, Array, DType, Shape, as_dtype

Initializer = Callable[[Shape, np.random.Generator], npt.ArrayLike]
CopyOrder = Literal["C", "K"]
"""A copy is row-major or, which is quicker, keeps the layout that its source has."""


# These are classes, so that an export can read their arguments.


@dataclass(frozen=True, eq=False)
class filled:
    value: npt.ArrayLike

    def __call__(self, shape: Shape, random: np.random.Generator) -> npt.ArrayLike:
        return self.value


@dataclass(frozen=True)
class uniform:
    bound: float

    def __call__(self, shape: Shape, random: np.random.Generator) -> npt.ArrayLike:
        return (random.random(shape, np.float32) * 2 - 1) * self.bound


@dataclass(frozen=True)
class normal:
    deviation: float

    def __call__(self, shape: Shape, random: np.random.Generator) -> npt.ArrayLike:
        return random.standard_normal(shape, np.float32) * self.deviation


def glorot(shape: Shape, random: np.random.Generator) -> npt.ArrayLike:
    fans = (shape[0] + shape[1]) * math.prod(shape[2:]) if len(shape) > 1 else 2 * math.prod(shape)
    return uniform(math.sqrt(6 / fans))(shape, random)


class Variable(Tensor):
    """A variable is a tensor that keeps its value. It takes no memory until that is first needed."""

    def __init__(
        self,
        shape: Sequence[int] | None,
        dtype: npt.DTypeLike = FLOAT32,
        *,
        initializer: Initializer | None = None,
        order: Order | None = None,
        name: str | None = None,
        trainable: bool = False,
    ) -> None:
        self._dtype = as_dtype(dtype)
        super().__init__(None if shape is None else Spec(tuple(shape), self._dtype))
        self._name, self._order = name, order
        self._storage: Array | None = None
        self.initializer = initializer
        self.trainable = trainable
        self.grad: Tensor | None = None
        self.version = 0  # counts writes from the host, so that a device knows when its copy is stale
        self.plan_writes = 0  # counts the runs of plans that assign to it

    @classmethod
    def over(cls, array: Array, like: Variable | None = None) -> Variable:
        """Shares the memory of a C-contiguous array, and may read it in the shape and order of another."""
        variable = cls(like.shape, array.dtype, order=like.order) if like else cls(array.shape, array.dtype)
        variable._storage = np.ascontiguousarray(array).reshape(-1)
        return variable

    @property
    def name(self) -> str | None:
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_allocated(self) -> bool:
        return self._storage is not None

    @property
    def has_value(self) -> bool:
        return True

    @property
    def order(self) -> Order:
        return self._order or row_major(self.ndim)

    @property
    def storage(self) -> Array:
        """Returns the variable's elements, flat, in the order that kernels read them."""
        if self._storage is None:
            self.reset(np.random.default_rng())
        assert self._storage is not None
        return self._storage

    def numpy(self, order: CopyOrder = "C") -> Array:
        return self.in_shape(self.storage).copy(order=order)

    def initialize(
        self, shape: Sequence[int], initializer: Initializer | None = None, order: Order | None = None
    ) -> None:
        """Gives the variable a shape. Values that it already has are kept, so another shape is refused."""
        shape = tuple(shape)
        if self.is_initialized and shape != self.shape:
            raise StoredShapeError(show_shape(self.shape), [shape])
        self._spec = Spec(shape, self._dtype)
        self.initializer = self.initializer or initializer
        if order is not None and self._order is None and self._storage is not None:
            value = self.numpy()
            self._order, self._storage = order, None
            self.set_value(value)
        self._order = self._order or order

    def set_value(self, value: npt.ArrayLike) -> None:
        """Copies a value into the variable, in place."""
        if self._storage is None:
            self._storage = aligned_zeros(self.size, self.dtype)
        self.in_shape(self._storage)[...] = value
        self.version += 1

    def reset(self, random: np.random.Generator) -> None:
        self.set_value(self.initializer(self.shape, random) if self.initializer else 0)

    def in_shape(self, flat: Array, order: Order | None = None) -> Array:
        """Views flat elements in the variable's shape. They lie in its own order, or in the one given."""
        order = order or self.order
        return flat.reshape([self.shape[axis] for axis in order]).transpose(np.argsort(order))
