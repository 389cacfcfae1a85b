"""Defines the samples that a network sees: rows of a dataset, windows over its rows, or passages of text."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Dataset, Rows
from engine.train.examples import IGNORE_INDEX, TokenWindows

Flags = NDArray[np.bool_]

NO_ROW = -1


@dataclass(frozen=True)
class TimeSteps:
    """Holds the rows that have a time, series after series, each from its earliest.

    A gap is a step that has a time, but NO_ROW. A series neither starts nor ends with one.
    """

    rows: Rows
    series: NDArray[np.int32]
    moments: NDArray[np.float64]
    wall: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    """Holds the times by the wall clock. The evaluations that 0.1.0 stored have none."""

    def take(self, places: Rows) -> "TimeSteps":
        return TimeSteps(self.rows[places], self.series[places], self.moments[places], self.wall[places])

    def joined(self, others: "TimeSteps") -> "TimeSteps":
        return TimeSteps(*map(np.append, vars(self).values(), vars(others).values()))

    def covering(self, flags: Flags, offsets: range) -> Flags:
        """Returns for each step whether all at `offsets` from it are in its series, and flagged or gaps."""
        places, count = np.arange(len(self.rows)), len(self.rows)
        first, last = np.clip(places + offsets[0], 0, count - 1), np.clip(places + offsets[-1], 0, count - 1)
        flagged = np.concatenate([[0], np.cumsum(flags[self.rows] | (self.rows == NO_ROW))])
        is_whole = (first == places + offsets[0]) & (flagged[last + 1] - flagged[first] == len(offsets))
        return np.asarray(is_whole & (self.series[first] == self.series) & (self.series[last] == self.series))


@dataclass(frozen=True)
class Passages:
    """Holds the windows of tokens that texts are cut into. The fields are those of `TokenWindows`."""

    tokens: NDArray[Any]
    starts: Rows
    counts: Rows
    slack: Rows
    rows: Rows
    """Holds the row in which each passage begins."""
    offsets: Rows
    """Holds how many bytes of that row come before it."""
    end: int

    def inputs(self, picks: Rows, length: int) -> TokenWindows:
        return TokenWindows(
            self.tokens, self.starts[picks], length, self.counts[picks], self.slack[picks], self.end
        )

    def targets(self, picks: Rows, length: int) -> TokenWindows:
        inputs = self.inputs(picks, length)
        return replace(inputs, starts=inputs.starts + 1, fill=IGNORE_INDEX)


@dataclass(frozen=True)
class Samples:
    dataset: Dataset
    picks: Rows
    """Holds row numbers or, with `steps`, the index among those of each window's last row."""
    steps: TimeSteps | None = None
    passages: Passages | None = None
    """With these, the picks are indices among them."""

    def __len__(self) -> int:
        return len(self.picks)

    def __getitem__(self, which: Any) -> Self:
        return replace(self, picks=self.picks[which])

    @property
    def rows(self) -> Rows:
        if self.passages is not None:
            return self.passages.rows[self.picks]
        return self.picks if self.steps is None else self.steps.rows[self.picks]

    def places(self, offsets: range) -> Rows:
        """Returns for each sample the indices of the steps so many later, or NO_ROW beyond its series."""
        steps = self.steps
        assert steps is not None
        wanted = self.picks[:, np.newaxis] + np.array(offsets)
        places = wanted.clip(0, len(steps.rows) - 1)
        is_own = (places == wanted) & (steps.series[places] == steps.series[self.picks, np.newaxis])
        return np.where(is_own, places, NO_ROW)

    def around(self, offsets: range) -> Rows:
        """Returns for each sample the rows so many steps later, or NO_ROW in a gap and beyond its series."""
        assert self.steps is not None
        places = self.places(offsets)
        return np.where(places == NO_ROW, NO_ROW, self.steps.rows[places])

    def depths(self) -> Rows:
        """Returns for each sample how many steps its series has up to its last one."""
        assert self.steps is not None
        return self.picks + 1 - np.searchsorted(self.steps.series, self.steps.series[self.picks])

    def history(self, window: int) -> Rows:
        """Returns the indices of the steps that some window covers, in order."""
        assert self.steps is not None
        change = np.zeros(len(self.steps.rows) + 1, np.int32)
        np.add.at(change, self.picks + 1 - np.minimum(self.depths(), window), np.int32(1))
        np.add.at(change, self.picks + 1, np.int32(-1))
        return np.flatnonzero(np.cumsum(change))

    def history_rows(self, window: int) -> Rows:
        """Returns the rows that some window covers, in order."""
        assert self.steps is not None
        rows = self.steps.rows[self.history(window)]
        return np.asarray(rows[rows != NO_ROW])
