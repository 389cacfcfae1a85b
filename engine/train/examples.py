"""Holds preprocessed data, as training and prediction take it."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from engine.backends.cores import core_count
from engine.errors import EngineError, check_row_numbers, show_shape
from engine.kernels.dtypes import INT64, UINT8, Array, DType, Shape

if TYPE_CHECKING:  # Exports predict with this module, and without the layers.
    from engine.layers.network import Network

IGNORE_INDEX = -100
"""A pixel with this class number counts for nothing. It is PyTorch's default `ignore_index`."""
IGNORE_VALUE = -(2.0**100)
"""A number with this target counts for nothing in a MaskedLoss. NaN would pass for a run that diverged."""
BATCH_SIZE = 256  # of a prediction

_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class Windows:
    """Holds overlapping windows without copying them: row n is `length` rows of `table` from `starts[n]`."""

    table: Array
    starts: Array
    length: int

    def __post_init__(self) -> None:
        check_row_numbers("The starts of windows", self.starts, len(self.table) - self.length + 1)

    @property
    def shape(self) -> Shape:
        return (len(self), self.length, *self.table.shape[1:])

    @property
    def dtype(self) -> DType:
        return self.table.dtype

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Array) -> Array:
        return np.asarray(self.table[self.starts[rows, np.newaxis] + np.arange(self.length)])


@dataclass(frozen=True)
class ScaledWindows(Windows):
    """Holds windows that each have a scale of their own, and whose columns may come from different rows.

    A place counts the table's values from the window's start. A window is the values at `cells`, less those
    at `shifts`, times those at `factors`. NaN marks a missing value, which becomes 0.
    """

    cells: Array
    """Holds a place for each of a window's rows and columns."""
    shifts: Array
    factors: Array
    """These two hold a place for each column."""

    def __post_init__(self) -> None:
        reach = (
            max(int(each.max()) for each in (self.cells, self.shifts, self.factors)) // self.table.shape[1]
        )
        check_row_numbers("The starts of windows", self.starts, len(self.table) - reach)

    @property
    def shape(self) -> Shape:
        return (len(self), *self.cells.shape)

    @cached_property
    def flat(self) -> Array:
        return self.table.reshape(-1)

    def __getitem__(self, rows: Array) -> Array:
        firsts = self.starts[rows, np.newaxis, np.newaxis] * self.table.shape[1]
        values, shifts, factors = (
            self.flat.take(firsts + each) for each in (self.cells, self.shifts, self.factors)
        )
        return np.where(np.isnan(values), 0, (values - shifts) * factors)


@dataclass(frozen=True)
class TokenWindows(Windows):
    """Holds windows of tokens that start at another offset in each epoch, and may be short.

    Row n has `counts[n]` tokens and then `fill`. It starts up to `slack[n]` tokens after `starts[n]`.
    """

    counts: Array
    slack: Array
    fill: int

    def __post_init__(self) -> None:
        check_row_numbers(
            "The starts of windows", self.starts + self.slack, len(self.table) - self.length + 1
        )

    @property
    def dtype(self) -> DType:
        return INT64

    def offset(self, epoch: int) -> int:
        """Returns the offset of an epoch. Steps of the golden ratio spread any number of them evenly."""
        return int((0.5 + epoch * _GOLDEN_RATIO) % 1 * self.length)

    def in_epoch(self, rows: Array, epoch: int) -> Array:
        starts, places = (
            self.starts[rows] + self.slack[rows].clip(max=self.offset(epoch)),
            np.arange(self.length),
        )
        tokens = self.table[starts[:, np.newaxis] + places].astype(INT64)
        return np.where(places < self.counts[rows, np.newaxis], tokens, self.fill)

    def __getitem__(self, rows: Array) -> Array:
        return self.in_epoch(rows, 0)


@dataclass(frozen=True, eq=False)
class Decoded:
    """Holds rows that are made only when they are wanted, such as images from their files."""

    read: Callable[[Array], Array]
    """Returns the stored values of some row numbers, the same each time. Threads call it at once."""
    shape: Shape
    dtype: DType
    lookup: Array | None = None
    """If rows are stored as bytes, this has the value that each byte stands for, as channels × 256."""
    run: int = 1
    """So many bytes in succession belong to one channel."""

    @property
    def stored_dtype(self) -> DType:
        return self.dtype if self.lookup is None else UINT8

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Array) -> Array:
        with ThreadPoolExecutor(core_count()) as pool:
            return np.concatenate(list(pool.map(self._values, np.reshape(rows, (-1, 1)))))

    def _values(self, rows: Array) -> Array:
        stored = self.read(rows)
        if self.lookup is not None:
            firsts = np.arange(0, self.lookup.size, self.lookup.shape[1]).reshape(-1, 1)
            stored = self.lookup.take(stored.reshape(-1, len(firsts), self.run) + firsts)
        return stored.reshape(-1, *self.shape[1:])


@dataclass(frozen=True)
class Patched:
    """Holds a table without copying it, but with other `values` at some `places` of each flattened row."""

    table: Array
    places: Array
    values: Array

    @property
    def shape(self) -> Shape:
        return self.table.shape

    @property
    def dtype(self) -> DType:
        return self.table.dtype

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Array) -> Array:
        picked = self.table.take(rows, axis=0)
        picked.reshape(len(picked), -1)[:, self.places] = self.values[rows]
        return picked


Values = Array | Windows | Decoded | Patched


@dataclass(frozen=True)
class Examples:
    """Holds arrays by Input name and by output name. They are not copied, and `rows` picks a part of them."""

    inputs: Mapping[str, Values]
    targets: Mapping[str, Array | Decoded | TokenWindows] = field(default_factory=dict)
    rows: Array | None = None

    @property
    def columns(self) -> list[Values]:
        return [*self.inputs.values(), *self.targets.values()]

    @property
    def is_decoded(self) -> bool:
        return any(isinstance(values, Decoded) for values in self.columns)

    def take(self, rows: Array) -> "Examples":
        """Returns a copy of some rows, as plain arrays."""
        return Examples(
            {name: values[rows] for name, values in self.inputs.items()},
            {name: values[rows] for name, values in self.targets.items()},
        )

    def row_numbers(self) -> Array:
        lengths = set(map(len, self.columns))
        if len(lengths) != 1:
            raise EngineError(
                f"All inputs and targets need equally many rows, but they have {sorted(lengths)}."
            )
        length = lengths.pop()
        rows = np.arange(length, dtype=INT64) if self.rows is None else np.asarray(self.rows, INT64)
        if len(rows) and not 0 <= rows.min() <= rows.max() < length:
            raise EngineError(f"`rows` reaches outside the {length} rows that there are.")
        return rows

    def check_inputs(self, network: "Network") -> None:
        if set(self.inputs) != set(network.inputs):
            raise EngineError(f"The model takes the inputs {list(network.inputs)}, not {list(self.inputs)}.")
        for name, shape in network.input_shapes.items():
            check_rows(f"The input `{name}`", self.inputs[name], shape, np.dtype(network.inputs[name].dtype))
        for name, count in network.token_counts.items():
            if isinstance(tokens := self.inputs[name], Decoded):
                raise EngineError(f"The tokens of `{name}` are checked beforehand, so give them as an array.")
            check_row_numbers(
                f"The tokens of `{name}`",
                tokens.table if isinstance(tokens, Windows | Patched) else tokens,
                count,
            )


def check_rows(subject: str, array: Values, shape: Shape, dtype: DType) -> None:
    if not array.shape or array.shape[1:] != shape:
        raise EngineError(
            f"{subject} needs rows of {show_shape(shape)}, but got {show_shape(array.shape[1:])}."
        )
    if array.dtype != dtype:
        raise EngineError(f"{subject} needs {dtype} values, but got {array.dtype}.")
