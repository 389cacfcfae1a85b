"""Loops, and the affine indices made from them."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Loop:
    size: int
    # Sets of loops are always sorted by this, so generated code never depends on object addresses.
    serial: int = field(default_factory=_serials.__next__)

    def __lt__(self, other: Loop) -> bool:
        return self.serial < other.serial

    @property
    def index(self) -> Index:
        return Index(((self, 1),))


class Time(Loop):
    """A loop that a plan runs around several kernels. Within each of them it is a constant."""


class Pieces(Time):
    """Its turns are independent: each writes its own part of a buffer, or scratch that no other reads."""


class RowGroups(Loop):
    """Every kernel of a recurrence has this loop, and no value of it touches what another one writes."""


def renumber(loops: Iterable[Loop]) -> None:
    """Makes another process's loops sort as if they had just been made here, in the order that they have."""
    for loop in sorted(loops):
        object.__setattr__(loop, "serial", next(_serials))


Terms = tuple[tuple[Loop, int], ...]


class Index(NamedTuple):
    """`offset + Σ step · loop`. It is a tuple so that hashing and comparing it runs no Python."""

    terms: Terms = ()
    offset: int = 0

    def __add__(self, other: Index | int) -> Index:  # type: ignore[override]
        if isinstance(other, int):
            return Index(self.terms, self.offset + other)
        return Index(_collected(self.terms + other.terms), self.offset + other.offset)

    def __mul__(self, factor: int) -> Index:  # type: ignore[override]
        terms = tuple((loop, step * factor) for loop, step in self.terms) if factor else ()
        return Index(terms, self.offset * factor)

    def __rmul__(self, factor: int) -> Index:  # type: ignore[override]
        return self * factor  # A tuple's own would repeat it.

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    @property
    def loops(self) -> tuple[Loop, ...]:
        return tuple([loop for loop, _ in self.terms if not isinstance(loop, Time)])

    @property
    def bounds(self) -> tuple[int, int]:
        """Its least and its greatest value."""
        reaches = [step * (loop.size - 1) for loop, step in self.terms]
        return self.offset + sum(min(0, r) for r in reaches), self.offset + sum(max(0, r) for r in reaches)

    def step(self, loop: Loop) -> int:
        for own, step in self.terms:
            if own is loop:
                return step
        return 0

    def substitute(self, mapping: Mapping[Loop, Index]) -> Index:
        if len(self.terms) == 1 and self.terms[0][1] == 1 and not self.offset:  # Most are just one loop.
            return mapping.get(self.terms[0][0], self)
        if not any(loop in mapping for loop, _ in self.terms):
            return self
        parts = [(mapping.get(loop) or loop.index, step) for loop, step in self.terms]
        return weighted_sum(parts) + self.offset


def weighted_sum(parts: Sequence[tuple[Index, int]]) -> Index:
    terms = tuple((loop, step * factor) for index, factor in parts for loop, step in index.terms)
    return Index(_collected(terms), sum(index.offset * factor for index, factor in parts))


@functools.lru_cache(256)  # The views of one kernel mostly differ in their offsets alone.
def _collected(terms: Terms) -> Terms:
    steps: dict[Loop, int] = {}
    for loop, step in terms:
        steps[loop] = steps.get(loop, 0) + step
    return tuple((loop, steps[loop]) for loop in sorted(steps) if steps[loop])


def over(size: int) -> Index:
    """An index that runs over `size` values. One value needs no loop."""
    return Loop(size).index if size != 1 else Index()


def grid(shape: Iterable[int]) -> tuple[Index, ...]:
    return tuple(over(size) for size in shape)


def loops_of(indices: Iterable[Index]) -> tuple[Loop, ...]:
    return tuple({loop: None for index in indices for loop, _ in index.terms if not isinstance(loop, Time)})


def trip_count(loops: Iterable[Loop]) -> int:
    return math.prod([loop.size for loop in loops])


def ravel(indices: Sequence[Index], shape: Sequence[int]) -> Index:
    """The row-major position of an element."""
    position = Index()
    for index, size in zip(indices, shape, strict=True):
        position = position * size + index
    return position


def ravel_loops(loops: Sequence[Loop]) -> Index:
    """Returns the row-major position that nested loops are at."""
    return ravel([loop.index for loop in loops], [loop.size for loop in loops])
