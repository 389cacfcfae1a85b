"""What every kind of feature has."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from app.data.dataset import Column, ColumnType, DateOrder, Rows
from app.errors import Refusal
from app.learning.scaling import Floats


@dataclass(frozen=True)
class Cell:
    """What a raw row must hold for a model, in one column."""

    column: str
    type: ColumnType
    classes: tuple[str, ...] | None = None
    shape: tuple[int, ...] | None = None
    date_order: DateOrder | None = None


@dataclass(frozen=True)
class Encoder(ABC):
    column: str

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Of what one cell becomes."""

    @property
    @abstractmethod
    def cell(self) -> Cell: ...

    @property
    def vocabulary(self) -> int:
        """How many tokens there are, or 0 if it gives floats."""
        return 0

    @abstractmethod
    def encode(self, column: Column, rows: Rows) -> NDArray[Any]:
        """A flat row of values for each of `rows`."""

    def restore(self, values: Floats) -> list[Any]:
        """The cells that flat rows of values stand for, as JSON. Null where that cannot be told."""
        return [None] * len(values)

    def _require(self, column: Column, *types: ColumnType) -> None:
        if column.type not in types:
            raise Refusal(
                f"The model needs {types[0]}s in `{column.name}`, but here its type is {column.type}."
            )


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)
