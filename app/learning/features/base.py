"""Defines what every kind of feature has. Code that uses a feature knows it through this class alone."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Column, ColumnType, DateOrder, Flags, Rows
from app.data.spelling import ClassIndex
from app.errors import Refusal
from app.learning.scaling import Floats, Scaling, unscaled

NO_SOURCE = -1
"""Stands for the old index of a value or class that a checkpoint did not have."""

TextSpan = tuple[int, int]
Omissions = Iterator[tuple[list[TextSpan], str]]
"""Yields the words that are left out of a text together, and what the model reads without them."""


@dataclass(frozen=True)
class CellSpec:
    """Describes what a raw row must hold for a model, in one column."""

    column: str
    type: ColumnType
    classes: tuple[str, ...] | None = None
    shape: tuple[int, ...] | None = None
    date_order: DateOrder | None = None


class ByteEncoding(NamedTuple):
    """Carries a column as bytes, which a lookup table turns into the values that `encode` gives."""

    read: Callable[[Rows], NDArray[Any]]
    lookup: Floats
    """Holds the encoded value of each byte, as channels × 256."""
    run: int
    """Counts the values in a row that belong to one channel before the next channel begins."""


@dataclass(frozen=True)
class BaseFeature(ABC):
    column: str

    options: ClassVar[tuple[str, ...]] = ()
    """Lists the keys of `data.preprocess` that apply to the feature."""
    is_grid: ClassVar[bool] = False
    """Tells whether the encoded values keep the axes that they have in a cell."""
    is_image: ClassVar[bool] = False
    """Tells whether the cells are image files, whose levels run up to white."""
    is_audio: ClassVar[bool] = False
    """Tells whether the encoded values are a spectrogram, of levels from 0 to 1."""
    is_cheap: ClassVar[bool] = False
    """Tells whether encoding is little more than copying."""
    holds_ids: ClassVar[bool] = False
    """Tells whether the cells are token ids already."""
    encodes_times: ClassVar[bool] = False
    """Tells whether it takes the whole times of a forecast's rows, in place of its column."""
    has_words: ClassVar[bool] = False
    is_covariate: ClassVar[bool] = False
    """Tells whether target encoding takes the feature's linear effect out of the targets first."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Returns the shape of what one cell becomes."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Returns `shape` with its axes in the order that the network takes."""
        return self.shape

    @property
    def is_channels_last(self) -> bool:
        return False

    @property
    @abstractmethod
    def cell(self) -> CellSpec: ...

    @property
    def vocabulary(self) -> int:
        """Returns how many tokens there are, or 0 if the feature gives floats."""
        return 0

    @abstractmethod
    def encode(self, column: Column, rows: Rows) -> NDArray[Any]:
        """Returns a flat row of values for each of `rows`."""

    def is_large(self, column: Column) -> bool:
        """Returns whether encoding the whole column beforehand would take too much time or room."""
        return False

    def are_long(self, column: Column, rows: Rows) -> Flags:
        """Returns for each row whether its cell is longer than the one window that `encode` gives."""
        return np.zeros(len(rows), bool)

    def byte_encoding(self, column: Column) -> ByteEncoding | None:
        """Returns the way to carry the column as bytes, if bytes hold its values exactly."""
        return None

    def restore(self, values: Floats) -> list[Any]:
        """Returns as JSON the cells that flat rows of values stand for, or null where that is not known."""
        return [None] * len(values)

    def decoded(self, values: Floats) -> Floats:
        """Returns flat rows in the shape and the units of a cell."""
        return unscaled(self.value_scaling, values.reshape(len(values), -1)).reshape(
            -1, *squeezed(self.shape)
        )

    def novelty(self, column: Column, rows: Rows, *, is_forecast: bool) -> list[str]:
        """Returns warnings of values that are unlike those of training."""
        return []

    def omissions(self, text: str, spans: list[TextSpan]) -> Omissions:
        """Yields the variants by which a text is explained, if it `has_words`."""
        return iter(())

    # Scaling

    @property
    def value_scaling(self) -> Scaling | None:
        return None

    @property
    def scaled_channels(self) -> int:
        """Returns how many values of a job's `mean` and `std` belong to this feature."""
        return 0

    def with_scaling(self, scaling: Scaling) -> Self:
        """Returns the feature with exactly this scaling, if it has `scaled_channels`."""
        return self

    def has_outliers(self, column: Column, rows: Rows) -> bool:
        return False

    def unbounded(self) -> Self:
        """Returns the feature so that it leaves outliers as they are."""
        return self

    def unflagged(self) -> Self:
        """Returns the feature with no flag for missing values, for numbers that are never missing."""
        return self

    # Twins and checkpoints

    def shared_with(self, twin: "BaseFeature") -> Self | None:
        """Returns what serves both it and the feature of an Input that shares weights, if anything does."""
        return self if isinstance(twin, type(self)) else None

    def refitted(self, column: Column, rows: Rows, normalize: bool) -> Self | None:
        """Returns a checkpoint's feature for further training on floats, or None if it no longer fits."""
        return self if not self.vocabulary and column.type == self.cell.type else None

    def grown(self, labels: Sequence[str], shift: int) -> tuple[Self, list[str]]:
        """Returns the feature with the new labels, and those. Earlier tokens have grown by `shift`."""
        return self, []

    def sources_from(self, old: "BaseFeature") -> list[int]:
        """Returns the index that each of the feature's values had among those of `old`."""
        size = math.prod(self.shape)
        return (
            list(range(size)) if type(old) is type(self) and old.shape == self.shape else [NO_SOURCE] * size
        )

    def tokens_from(self, old: "BaseFeature | None") -> dict[int, int]:
        """Returns for each token of a class the one that it had."""
        return {}

    def token_mismatch(self, olds: Sequence["BaseFeature"]) -> str | None:
        """Returns what the checkpoint's features have in place of the meaning of its tokens."""
        return None

    def _require(self, column: Column, *types: ColumnType) -> None:
        if column.type not in types:
            needed = replace(column, type=types[0]).contents
            raise Refusal(f"The model needs {needed} in `{column.name}`, but here its type is {column.type}.")


def by_name(old: Sequence[str], new: Sequence[str]) -> list[int]:
    """Returns the place of each new class among the old ones."""
    return [NO_SOURCE if place == len(old) else place for place in map(ClassIndex(old).position, new)]


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)
