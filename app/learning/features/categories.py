"""The features of a category: one-hot, or a token."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import GAP, MOST_CLASSES, Column, Rows
from app.data.spelling import ClassIndex
from app.learning.features.base import Cell, Encoder
from app.learning.scaling import Floats


@dataclass(frozen=True)
class _Classes(Encoder):
    classes: tuple[str, ...]

    @property
    def cell(self) -> Cell:
        return Cell(self.column, "category", self.classes)

    def position(self, label: str) -> int:
        """Returns its place among the classes, in any spelling, or the one after them."""
        return self._index.position(label)

    @cached_property
    def _index(self) -> ClassIndex:
        return ClassIndex(self.classes)

    def _positions(self, column: Column, rows: Rows) -> NDArray[np.int64]:
        column = column.categorical()
        codes, inverse = np.unique(column.values[rows], return_inverse=True)
        places = [len(self.classes) if code == GAP else self.position(column.labels[code]) for code in codes]
        return np.array(places, np.int64)[inverse]


def classes_of(column: Column, rows: Rows, most: int | None = MOST_CLASSES) -> tuple[str, ...]:
    """The commonest that the rows have, in the column's order."""
    counts = np.bincount(column.values[rows] + 1, minlength=len(column.labels) + 1)[1:]
    commonest = np.sort(np.argsort(-counts, kind="stable")[:most])
    return tuple(column.labels[code] for code in commonest if counts[code])


@dataclass(frozen=True)
class CategoryFeature(_Classes):
    """One-hot, with a last slot for gaps and for values that training never saw."""

    kind: Literal["category"] = "category"

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.classes) + 1,)

    def encode(self, column: Column, rows: Rows) -> Floats:
        one_hot = np.zeros((len(rows), *self.shape), np.float32)
        one_hot[np.arange(len(rows)), self._positions(column, rows)] = 1
        return one_hot

    def restore(self, values: Floats) -> list[Any]:
        return [(*self.classes, None)[place] for place in values.argmax(axis=1)]


@dataclass(frozen=True)
class ClassTokenFeature(_Classes):
    """A class as a token, counted from `first`. Token 0 is a gap, or a value that training never saw."""

    first: int = 1
    kind: Literal["class-token"] = "class-token"

    @property
    def shape(self) -> tuple[int, ...]:
        return (1,)

    @property
    def vocabulary(self) -> int:
        return self.first + len(self.classes)

    def encode(self, column: Column, rows: Rows) -> NDArray[np.int64]:
        places = self._positions(column, rows)[:, np.newaxis]
        return np.where(places < len(self.classes), places + self.first, 0)
