"""Defines the features of cells that are arrays of numbers already."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Column, Rows
from app.errors import Refusal
from app.learning.clipping import OutlierLimits, can_bound, check_limits
from app.learning.features.base import BaseFeature, CellSpec, squeezed
from app.learning.features.bounded import BoundedFeature
from app.learning.scaling import Floats, Scaling, blocks, check_channels, scaled, unscaled
from engine.errors import show_shape

_EXACT_INTEGERS = 1 << 53  # JSON and number columns pass through float64.


@dataclass(frozen=True)
class _Array(BaseFeature):
    sizes: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sizes

    @property
    def cell(self) -> CellSpec:
        return (
            CellSpec(self.column, "number")
            if self.sizes == (1,)
            else CellSpec(self.column, "array", shape=self.sizes)
        )

    def _flat(self, column: Column, rows: Rows) -> NDArray[Any]:
        is_numeric = column.blob is None and column.type in ("array", "number", "image")
        if not is_numeric or squeezed(column.shape) != squeezed(self.sizes):
            raise Refusal(
                f"The model needs {show_shape(self.sizes)} numbers in each row of `{column.name}`, but here "
                f"it is {show_shape(column.shape) if is_numeric and column.shape else f'one {column.type}'}."
            )
        return column.values[rows].reshape(len(rows), -1)


@dataclass(frozen=True)
class ArrayFeature(_Array, BoundedFeature):
    scaling: Scaling | None
    limits: OutlierLimits | None = None
    is_bounded: bool = False
    """Tells whether values far outside `limits` are drawn in, or become the mean."""
    kind: Literal["array"] = "array"

    is_grid = True
    is_cheap = True

    def __post_init__(self) -> None:
        check_channels(self.scaling, 1, *self.sizes[:1])
        check_limits(self.limits, 1, *self.sizes[:1])

    @classmethod
    def fit(cls, column: Column, rows: Rows, normalize: bool) -> Self:
        # A vector is scaled by element. Of other arrays the axes mean nothing known.
        channels = column.shape[0] if len(column.shape) == 1 else 1
        if not normalize:
            return cls(column.name, column.shape, None)
        if column.values.itemsize == 1:  # Bytes are bounded already.
            return cls(column.name, column.shape, Scaling.fit(column.values, rows, channels))
        limits = OutlierLimits.fit(column.values, rows, channels)
        return cls(column.name, column.shape, limits.scaling(column.values, rows), limits, can_bound(rows))

    @property
    def scaled_channels(self) -> int:
        return self.sizes[0]

    def shared_with(self, twin: BaseFeature) -> Self | None:
        return super().shared_with(twin) if twin.shape == self.shape else None

    def refitted(self, column: Column, rows: Rows, normalize: bool) -> Self | None:
        """Returns the feature with its scaling kept, and its limits widened to hold the new rows."""
        if (column.type, column.shape, normalize) != ("array", self.shape, self.scaling is not None):
            return None
        if self.limits is None:
            return self
        further = OutlierLimits.fit(column.values, rows, len(self.limits.least))
        return replace(self, limits=self.limits.widened(further))

    def encode(self, column: Column, rows: Rows) -> Floats:
        cells = self._flat(column, rows)
        values = cells.astype(np.float64)
        if self.limits.are_ordinary(cells) if self.limits else cells.dtype.kind != "f":
            return scaled(self.scaling, values)
        if np.isnan(values).any():
            raise Refusal(
                f"`{column.name}` has a missing value, but it was an array in training, which has none."
            )
        if not (self.is_bounded and self.limits and self.scaling):
            return scaled(self.scaling, values)
        encoded = scaled(self.scaling, self.limits.squashed(values, self.scaling))
        encoded[self.limits.is_ignored(values)] = 0
        return encoded

    def restore(self, values: Floats) -> list[Any]:
        return list(unscaled(self.scaling, values).reshape(-1, *self.sizes).tolist())


@dataclass(frozen=True)
class TokenFeature(_Array):
    """Passes whole numbers unchanged to an Input of int64."""

    count: int
    kind: Literal["tokens"] = "tokens"

    holds_ids = True

    @classmethod
    def fit(cls, column: Column) -> Self:
        """Fits to all rows, so that a token that only the held-out ones have can be looked up too."""
        parts = (column.values[block] for block in blocks(len(column.values), column.values[0].size))
        largest = max(int(to_integers(part, f"`{column.name}`").max()) for part in parts)
        return cls(column.name, column.shape or (1,), max(1, largest + 1))

    @property
    def vocabulary(self) -> int:
        return self.count

    def encode(self, column: Column, rows: Rows) -> NDArray[np.int64]:
        return to_integers(self._flat(column, rows), f"`{column.name}`")


def to_integers(values: NDArray[Any], where: str) -> NDArray[np.int64]:
    exact = (np.abs(values.astype(np.float64)) < _EXACT_INTEGERS) & (values == np.round(values))
    if not exact.all():
        wrong = float(values[~exact][0])
        raise Refusal(
            f"{where} feeds an Input of int64, so it must hold whole numbers below 2^53, but it has "
            f"{'a missing value' if math.isnan(wrong) else f'{wrong:g}'}."
        )
    return values.astype(np.int64)
