"""Decides which rows each step of an epoch trains on, and in what shape."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from engine.kernels.dtypes import Array

Lengths = tuple[tuple[str, int], ...]
"""Lengths give, for each Input that is cut short, its name and how much of a sample's first axis is kept."""


class BatchShape(NamedTuple):
    """Holds all that a compiled step binds of its batch. Plans are kept under it."""

    rows: int
    lengths: Lengths = ()


@dataclass(frozen=True)
class Epoch:
    rows: Array
    """The row numbers lie as steps × batch size.

    A short batch is filled up with rows that its step ignores.
    """
    runs: Sequence[tuple[BatchShape, int]]
    """The runs give each shape in turn, with how many steps in succession have it."""

    def between(self, start: int, end: int) -> Iterator[tuple[BatchShape, range]]:
        """Yields the steps from `start` up to `end`, in runs of one shape."""
        firsts, _ = self._starts
        for number in range(bisect.bisect_right(firsts, start) - 1, len(self.runs)):
            if not (steps := range(max(firsts[number], start), min(firsts[number + 1], end))):
                return
            yield self.runs[number][0], steps

    def rows_before(self, step: int) -> int:
        """Returns how many rows the earlier steps train on."""
        firsts, rows = self._starts
        number = min(bisect.bisect_right(firsts, step), len(self.runs)) - 1
        return rows[number] + (step - firsts[number]) * self.runs[number][0].rows

    @cached_property
    def _starts(self) -> tuple[list[int], list[int]]:
        """Returns how many steps and how many rows come before each run, and before the epoch's end."""
        steps = itertools.accumulate((count for _, count in self.runs), initial=0)
        rows = itertools.accumulate((shape.rows * count for shape, count in self.runs), initial=0)
        return list(steps), list(rows)


class BatchOrder:
    """Orders rows as whole batches and then the rest. An epoch depends only on the seed and its number."""

    def __init__(self, rows: Array, batch_size: int, *, seed: int = 0, shuffle: bool = False) -> None:
        self.rows, self.batch_size = rows, min(batch_size, len(rows))
        self._seed, self._shuffle = seed, shuffle
        whole, rest = divmod(len(rows), self.batch_size)
        self.step_counts = {BatchShape(self.batch_size): whole} | ({BatchShape(rest): 1} if rest else {})
        """This says how many steps of each shape every epoch has."""

    @property
    def steps_per_epoch(self) -> int:
        return sum(self.step_counts.values())

    def epoch(self, number: int) -> Epoch:
        random = np.random.default_rng([self._seed % 2**64, number])
        rows = random.permutation(self.rows) if self._shuffle else self.rows
        return Epoch(np.resize(rows, (self.steps_per_epoch, self.batch_size)), list(self.step_counts.items()))
