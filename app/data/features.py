"""How a column becomes numbers for a network. These are stored in checkpoints: keep their fields."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Column, Rows
from app.errors import Refusal
from engine.errors import show_shape

Floats = NDArray[np.floating[Any]]

_VALUES_PER_BLOCK = 1 << 20
_EXACT_INTEGERS = 1 << 53  # JSON and number columns pass through float64.


def blocks(count: int, width: int) -> Iterator[slice]:
    """Runs of rows that are small enough to work on in float64."""
    size = max(1, _VALUES_PER_BLOCK // max(1, width))
    return (slice(start, start + size) for start in range(0, count, size))


@dataclass(frozen=True)
class Scaling:
    """A mean and a standard deviation for each channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __post_init__(self) -> None:
        if (
            not self.mean
            or len(self.mean) != len(self.std)
            or not all(0 < std < math.inf for std in self.std)
        ):
            raise ValueError("each mean needs a positive std")

    @classmethod
    def fit(cls, values: NDArray[Any], rows: Rows, channels: int, unit: float = 1.0) -> Self:
        """Fit to `values[rows] / unit`, each row being cut into `channels` equal runs."""
        # Sums are taken around the first value: that keeps small spreads of large numbers, and an exact 0.
        origin = values[rows[0]].reshape(channels, -1)[:, :1].astype(np.float64)
        total, squares = np.zeros(channels), np.zeros(channels)
        for block in blocks(len(rows), values[0].size):
            offsets = values[rows[block]].reshape(-1, channels, values[0].size // channels) - origin
            total += offsets.sum(axis=(0, 2))
            squares += np.einsum("rcv,rcv->c", offsets, offsets)
        count = len(rows) * values[0].size // channels
        std = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0)) / unit
        mean = (origin[:, 0] + total / count) / unit
        return cls(tuple(mean.tolist()), tuple(np.where(std > 0, std, 1.0).tolist()))

    def apply(self, flat: Floats) -> Floats:
        by_channel = flat.reshape(len(flat), len(self.mean), -1)
        scaled = (by_channel - np.array(self.mean)[:, None]) / np.array(self.std)[:, None]
        return np.asarray(scaled.reshape(flat.shape))

    def undo(self, flat: Floats) -> Floats:
        """For one value a channel."""
        return np.asarray(flat * np.array(self.std) + np.array(self.mean))


def check_channels(scaling: Scaling | None, *allowed: int) -> None:
    """For descriptions that come from a file."""
    if scaling and len(scaling.mean) not in allowed:
        raise ValueError("the scaling has the wrong number of channels")


@dataclass(frozen=True)
class NumberFeature:
    """A gap becomes `fill`; where training had gaps, a second value flags them."""

    column: str
    fill: float
    flag_gaps: bool
    scaling: Scaling | None
    kind: Literal["number"] = "number"

    def __post_init__(self) -> None:
        check_channels(self.scaling, 1)

    @classmethod
    def fit(cls, column: Column, rows: Rows, normalize: bool) -> Self:
        known = rows[column.present()[rows]]
        scaling = Scaling.fit(column.values, known, 1) if len(known) else Scaling((0.0,), (1.0,))
        return cls(column.name, scaling.mean[0], len(known) < len(rows), scaling if normalize else None)

    @property
    def shape(self) -> tuple[int, ...]:
        return (1 + self.flag_gaps,)

    def encode(self, column: Column, rows: Rows) -> Floats:
        if column.type != "number":
            raise Refusal(f"The model needs numbers in `{column.name}`, but here its type is {column.type}.")
        values = column.values[rows, np.newaxis]
        gaps = np.isnan(values)
        filled = np.where(gaps, self.fill, values)
        scaled = self.scaling.apply(filled) if self.scaling else filled
        return np.hstack([scaled, gaps]) if self.flag_gaps else scaled


@dataclass(frozen=True)
class CategoryFeature:
    """One-hot, with a last slot for gaps and for values that training never saw."""

    column: str
    classes: tuple[str, ...]
    kind: Literal["category"] = "category"

    @classmethod
    def fit(cls, column: Column, rows: Rows) -> Self:
        seen = np.unique(column.values[rows[column.present()[rows]]])
        return cls(column.name, tuple(column.labels[code] for code in seen))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.classes) + 1,)

    def encode(self, column: Column, rows: Rows) -> Floats:
        one_hot = np.zeros((len(rows), *self.shape), np.float32)
        one_hot[np.arange(len(rows)), column.positions(self.classes, rows)] = 1
        return one_hot


@dataclass(frozen=True)
class ArrayFeature:
    """An array, or an image whose 0 to 255 first becomes 0 to 1."""

    column: str
    shape: tuple[int, ...]
    scaling: Scaling | None
    kind: Literal["array", "image"]

    def __post_init__(self) -> None:
        check_channels(self.scaling, 1, *self.shape[:1])

    @classmethod
    def fit(cls, column: Column, rows: Rows, normalize: bool) -> Self:
        image = column.type == "image"
        # An image is scaled by channel and a vector by element. Of other arrays the axes mean nothing known.
        channels = column.shape[0] if image or len(column.shape) == 1 else 1
        scaling = Scaling.fit(column.values, rows, channels, 255 if image else 1) if normalize else None
        return cls(column.name, column.shape, scaling, "image" if image else "array")

    def encode(self, column: Column, rows: Rows) -> Floats:
        _check_cells(column, self.shape, ("array", "image"))
        flat = column.values[rows].reshape(len(rows), -1).astype(np.float64)
        if self.kind == "image":
            flat /= 255
        return self.scaling.apply(flat) if self.scaling else flat


@dataclass(frozen=True)
class TokenFeature:
    """Whole numbers for an Input of int64, unchanged."""

    column: str
    shape: tuple[int, ...]
    vocabulary: int
    kind: Literal["tokens"] = "tokens"

    @classmethod
    def fit(cls, column: Column) -> Self:
        """To all rows, so that a token that only the held-out ones have can be looked up too."""
        if column.type not in ("number", "array"):
            raise Refusal(
                f"An Input of int64 takes whole numbers, but the type of `{column.name}` is {column.type}. "
                "Turning text into tokens is not supported yet: upload token ids as an NPZ array."
            )
        parts = (column.values[block] for block in blocks(len(column.values), column.values[0].size))
        largest = max(int(to_integers(part, f"`{column.name}`").max()) for part in parts)
        return cls(column.name, column.shape or (1,), max(1, largest + 1))

    def encode(self, column: Column, rows: Rows) -> NDArray[np.int64]:
        _check_cells(column, self.shape, ("array", "number"))
        return to_integers(column.values[rows], f"`{column.name}`").reshape(len(rows), -1)


Feature = NumberFeature | CategoryFeature | ArrayFeature | TokenFeature


def to_integers(values: NDArray[Any], where: str) -> NDArray[np.int64]:
    exact = (np.abs(values.astype(np.float64)) < _EXACT_INTEGERS) & (values == np.round(values))
    if not exact.all():
        wrong = float(values[~exact][0])
        raise Refusal(
            f"{where} feeds an Input of int64, so it must hold whole numbers below 2^53, but it has "
            f"{'a gap' if math.isnan(wrong) else f'{wrong:g}'}."
        )
    return values.astype(np.int64)


def _check_cells(column: Column, shape: tuple[int, ...], types: tuple[str, ...]) -> None:
    if squeezed(column.shape) != squeezed(shape) or column.type not in types:
        raise Refusal(
            f"The model needs {show_shape(shape)} in each row of `{column.name}`, but here it is "
            f"{show_shape(column.shape) if column.shape else f'one {column.type}'}."
        )


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)
