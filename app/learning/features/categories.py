"""Defines the features of a category: one-hot, a few numbers for each of many classes, or a token."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from app.data.codes import label_counts
from app.data.dataset import MISSING, Column, Rows
from app.data.spelling import ClassIndex, is_missing
from app.data.words import names_a_code
from app.errors import listing
from app.learning.features.base import NO_SOURCE, BaseFeature, CellSpec, by_name
from app.learning.scaling import Floats

MAX_ONE_HOT = 1000
CODE_SIZE = 16
_MIN_FLAGGED_SHARE = 0.005


@dataclass(frozen=True)
class _Classes(BaseFeature):
    classes: tuple[str, ...]

    @property
    def cell(self) -> CellSpec:
        return CellSpec(self.column, "category", self.classes)

    def position(self, label: str) -> int:
        """Returns a label's index among the classes, in any spelling, or the one after them."""
        return self._index.position(label)

    @cached_property
    def _index(self) -> ClassIndex:
        return ClassIndex(self.classes)

    def positions(self, column: Column, rows: Rows) -> NDArray[np.int64]:
        column = column.categorical()
        codes, inverse = np.unique(column.values[rows], return_inverse=True)
        places = [
            len(self.classes) if code == MISSING else self.position(column.labels[code]) for code in codes
        ]
        return np.array(places, np.int64)[inverse]

    def novelty(self, column: Column, rows: Rows, *, is_forecast: bool) -> list[str]:
        column = column.categorical()
        labels = (column.labels[code] for code in np.unique(column.values[rows]).tolist() if code != MISSING)
        if not (unseen := [each for each in self._unknown(labels) if not is_missing(each)]):
            return []
        return [f"Training never saw {listing(unseen)} in `{column.name}`, so that counts as missing."]

    def shared_with(self, twin: BaseFeature) -> Self | None:
        if not isinstance(twin, type(self)):
            return None
        return replace(self, classes=tuple(dict.fromkeys(self.classes + twin.classes)))

    def refitted(self, column: Column, rows: Rows, normalize: bool) -> Self | None:
        return self if not self.vocabulary and holds_classes(column) else None

    def grown(self, labels: Sequence[str], shift: int) -> tuple[Self, list[str]]:
        new = self._unknown(labels)
        return replace(self, classes=(*self.classes, *new)), new

    def _unknown(self, labels: Iterable[str]) -> list[str]:
        return [each for each in labels if self.position(each) == len(self.classes)]


def holds_classes(column: Column) -> bool:
    return column.type == "category" or (column.type == "number" and names_a_code(column.name))


def class_counts(column: Column, rows: Rows) -> dict[str, int]:
    """Returns how many of the rows have each class that they have, in the column's order."""
    return {label: count for label, count in label_counts(column, rows).items() if count}


def classes_of(column: Column, rows: Rows) -> tuple[str, ...]:
    return tuple(class_counts(column, rows))


@dataclass(frozen=True)
class CategoryFeature(_Classes):
    """Encodes a category one-hot, with a last position for missing values and those unseen in training."""

    kind: Literal["category"] = "category"

    is_covariate = True

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.classes) + 1,)

    def encode(self, column: Column, rows: Rows) -> Floats:
        one_hot = np.zeros((len(rows), *self.shape), np.float32)
        one_hot[np.arange(len(rows)), self.positions(column, rows)] = 1
        return one_hot

    def restore(self, values: Floats) -> list[Any]:
        return [(*self.classes, None)[place] for place in values.argmax(axis=1)]

    def sources_from(self, old: BaseFeature) -> list[int]:
        if not isinstance(old, CategoryFeature):
            return super().sources_from(old)
        return [*by_name(old.classes, self.classes), len(old.classes)]


@dataclass(frozen=True)
class LargeCategoryFeature(_Classes):
    """Encodes each of any number of classes as a few numbers. All are 0 for a missing or unseen value.

    In order, they are the class's effects, how common it is, a flag for each of the commonest, and its code.
    """

    counts: tuple[int, ...]
    """Counts the training rows of each class."""
    flagged: tuple[int, ...] = ()
    """Lists the indices of the classes that have rows enough for a network to learn them one by one."""
    code_size: int = 0
    """Sets how many arbitrary numbers tell the classes apart, where no effects can be fitted."""
    effects: tuple[tuple[float, ...], ...] = ()
    """Holds for each outcome what each class adds to it, as `app.learning.target_encoding` fits them."""
    about: tuple[str, ...] = ()
    """Names the targets that the effects were fitted to."""
    kind: Literal["large-category"] = "large-category"

    def __post_init__(self) -> None:
        if any(len(each) != len(self.classes) for each in (self.counts, *self.effects)):
            raise ValueError("each class needs a count and its effects")
        if not 0 <= self.code_size <= CODE_SIZE or min(self.counts, default=0) < 0:
            raise ValueError("the code's size or a count is out of range")

    @classmethod
    def of(cls, name: str, counts: dict[str, int], code_size: int) -> Self:
        minimum = _MIN_FLAGGED_SHARE * sum(counts.values())
        flagged = tuple(place for place, count in enumerate(counts.values()) if count >= minimum)
        return cls(name, tuple(counts), tuple(counts.values()), flagged, code_size)

    def extended(self, counts: dict[str, int]) -> Self:
        """Returns the feature with the classes that it lacked, in the same shape."""
        new = {label: counts[label] for label in self._unknown(counts)}
        return replace(
            self,
            classes=(*self.classes, *new),
            counts=(*self.counts, *new.values()),
            effects=tuple(each + (0.0,) * len(new) for each in self.effects),
        )

    def shared_with(self, twin: BaseFeature) -> Self | None:
        if not isinstance(twin, LargeCategoryFeature):
            return None
        return self.extended(dict(zip(twin.classes, twin.counts, strict=True)))

    def refitted(self, column: Column, rows: Rows, normalize: bool) -> Self | None:
        return self.extended(class_counts(column, rows)) if holds_classes(column) else None

    def grown(self, labels: Sequence[str], shift: int) -> tuple[Self, list[str]]:
        return self, []  # Its classes have no positions of their own.

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.effects) + 1 + len(self.flagged) + self.code_size,)

    def encode(self, column: Column, rows: Rows) -> Floats:
        places = self.positions(column, rows)
        return np.hstack([self.table[places], places[:, np.newaxis] == self.flagged, self.codes[places]])

    def statistics(self, counts: NDArray[np.int64], effects: Floats) -> Floats:
        """Returns the first numbers of each class, with a last row for any other value."""
        return np.pad(np.vstack([effects, np.log1p(counts) / 4], dtype=np.float32).T, ((0, 1), (0, 0)))

    @cached_property
    def table(self) -> Floats:
        return self.statistics(np.array(self.counts), np.reshape(self.effects, (-1, len(self.classes))))

    @cached_property
    def codes(self) -> Floats:
        """Returns each class's code. It follows from the name, so twin Inputs and later jobs agree on it."""
        codes = np.zeros((len(self.classes) + 1, self.code_size), np.float32)
        if self.code_size:
            digests = b"".join(hashlib.sha256(each.encode()).digest()[:CODE_SIZE] for each in self.classes)
            levels = np.frombuffer(digests, np.uint8).reshape(-1, CODE_SIZE)[:, : self.code_size]
            codes[:-1] = levels / 127.5 - 1
        return codes


@dataclass(frozen=True)
class ClassTokenFeature(_Classes):
    """Encodes a class as a token, counted from `first`. Token 0 is a missing or unseen value."""

    first: int = 1
    kind: Literal["class-token"] = "class-token"

    @property
    def shape(self) -> tuple[int, ...]:
        return (1,)

    @property
    def vocabulary(self) -> int:
        return self.first + len(self.classes)

    def encode(self, column: Column, rows: Rows) -> NDArray[np.int64]:
        places = self.positions(column, rows)[:, np.newaxis]
        return np.where(places < len(self.classes), places + self.first, 0)

    def grown(self, labels: Sequence[str], shift: int) -> tuple[Self, list[str]]:
        grown, new = super().grown(labels, shift)
        return replace(grown, first=self.first + shift), new

    def tokens_from(self, old: BaseFeature | None) -> dict[int, int]:
        classes, first = (old.classes, old.first) if isinstance(old, ClassTokenFeature) else ((), 0)
        places = enumerate(by_name(classes, self.classes), self.first)
        return {token: NO_SOURCE if place == NO_SOURCE else first + place for token, place in places}

    def token_mismatch(self, olds: Sequence[BaseFeature]) -> str | None:
        return None if any(isinstance(each, ClassTokenFeature) for each in olds) else "no list of categories"
