"""Records the range of training's numbers, and clips those that lie far outside it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Rows
from app.data.outliers import MIN_VALUES, NO_FENCES, SAMPLED_ROWS, fences_of
from app.data.target_outliers import TargetInputs
from app.learning.samples import Flags
from app.learning.scaling import VALUES_IN_CACHE, Floats, Scaling, blocks, by_channel, subsample

_SAMPLED_VALUES = 1 << 22
_MIN_SAMPLED_ROWS = 256
_MIN_LEARNABLE = 5  # With fewer outliers on a side, a network cannot learn what they mean.
MAX_EXCESS = 10  # deviations


@dataclass(frozen=True)
class Outliers:
    """Describes the outliers that training had on one side of one channel."""

    channel: int
    least: float
    most: float
    count: int


@dataclass(frozen=True)
class OutlierLimits:
    """Holds each channel's range of ordinary training values, and the fences that outliers lie beyond.

    Methods take rows of values, and cut each into a run for each channel.
    """

    least: tuple[float, ...]
    most: tuple[float, ...]
    low_fence: tuple[float, ...]
    high_fence: tuple[float, ...]
    outliers: tuple[Outliers, ...] = ()

    def __post_init__(self) -> None:
        sizes = {len(each) for each in (self.least, self.most, self.low_fence, self.high_fence)}
        if len(sizes) > 1 or not all(0 <= each.channel < len(self.least) for each in self.outliers):
            raise ValueError("the limits differ in their channels")

    @classmethod
    def fit(
        cls, values: NDArray[Any], rows: Rows, channels: int, evidence: TargetInputs | None = None
    ) -> Self:
        """Fits `values[rows]`, which has no missing value. A target comes with its `evidence`."""
        width = values[0].size
        affordable = max(_MIN_SAMPLED_ROWS * channels, _SAMPLED_VALUES) // width
        some = subsample(rows, min(SAMPLED_ROWS, max(1, affordable)))
        sample = by_channel(values[some], channels)
        total = len(rows) * width // channels
        fences = np.array(
            [
                evidence.fences(values.reshape(-1, channels)[:, n], some, total)
                if evidence
                else fences_of(sample[:, n].astype(np.float64).ravel(), total, groups=True)
                for n in range(channels)
            ]
        )
        # By where they lie: below the fences, between them, or above.
        least, most = np.full((3, channels), np.inf), np.full((3, channels), -np.inf)
        counts = np.zeros((3, channels), np.int64)
        for block in blocks(len(rows), width, VALUES_IN_CACHE):
            runs = by_channel(values[rows[block]], channels).astype(np.float64)
            below, above = runs < fences[:, :1], runs > fences[:, 1:]
            for zone, inside in enumerate((below, ~(below | above), above)):
                if inside.any():
                    least[zone] = np.minimum(least[zone], np.where(inside, runs, np.inf).min(axis=(0, 2)))
                    most[zone] = np.maximum(most[zone], np.where(inside, runs, -np.inf).max(axis=(0, 2)))
                    counts[zone] += inside.sum(axis=(0, 2))
        outliers = tuple(
            Outliers(
                channel, float(least[zone, channel]), float(most[zone, channel]), int(counts[zone, channel])
            )
            for zone, channel in np.argwhere(counts).tolist()
            if zone != 1
        )
        low, high = fences.T.tolist()
        return cls(tuple(least[1].tolist()), tuple(most[1].tolist()), tuple(low), tuple(high), outliers)

    @classmethod
    def join(cls, parts: list["OutlierLimits"]) -> Self:
        """Returns the limits of the parts' channels, one after another."""
        starts = np.cumsum([0, *(len(part.least) for part in parts)]).tolist()
        outliers = tuple(
            Outliers(start + each.channel, each.least, each.most, each.count)
            for start, part in zip(starts, parts, strict=False)
            for each in part.outliers
        )
        least, most, low, high = map(tuple, np.hstack([part._table[..., 0] for part in parts]).tolist())
        return cls(least, most, low, high, outliers)

    def widened(self, other: "OutlierLimits") -> Self:
        """Returns limits that hold the ordinary values of both."""
        least, _, low, _ = map(tuple, np.minimum(self._table, other._table)[..., 0].tolist())
        _, most, _, high = map(tuple, np.maximum(self._table, other._table)[..., 0].tolist())
        return type(self)(least, most, low, high, tuple(dict.fromkeys(self.outliers + other.outliers)))

    def scaling(self, values: NDArray[Any], rows: Rows) -> Scaling:
        """Returns the mean and deviation of the ordinary ones among the values that were fitted."""
        within = (self._table[0], self._table[1]) if self.outliers else None
        return Scaling.fit(values, rows, len(self.least), within=within)

    def are_ordinary(self, values: NDArray[Any]) -> bool:
        """Returns whether all values are numbers that no other method would flag or change. It is quick."""
        runs, (low, high) = by_channel(values, len(self.least)), self._ordinary
        return not runs.size or bool(((runs.min((0, 2)) >= low) & (runs.max((0, 2)) <= high)).all())

    def is_outlier(self, values: Floats) -> Flags:
        return self._beyond(values, *self._table[2:])

    def is_ignored(self, values: Floats) -> Flags:
        """Flags the outliers that a network takes as missing, since it cannot have learnt their meaning."""
        return self._beyond(values, *self.input_table[2:])

    def is_novel(self, values: Floats) -> Flags:
        """Flags the values that lie far from all of training's, its outliers included."""
        novel = self._beyond(values, *self._margins) | self.is_outlier(values)
        runs, flags = by_channel(values, len(self.least)), by_channel(novel, len(self.least))
        for each in self.outliers:
            flags[:, each.channel] &= (runs[:, each.channel] < each.least) | (
                runs[:, each.channel] > each.most
            )
        return flags.reshape(values.shape)

    def squashed(self, values: Floats, scaling: Scaling) -> Floats:
        """Returns the values with those that lie far out drawn in by a logarithm, and the rest unchanged."""
        low, high = self.input_table[:2]
        if not self._beyond(values, low, high).any():
            return values
        runs, std = by_channel(values, len(self.least)), np.array(scaling.std)[:, np.newaxis]
        near = runs.clip(low, high)
        excess = np.minimum(np.log1p(np.abs(runs - near) / std), MAX_EXCESS)
        return np.asarray(near + np.sign(runs - near) * excess * std).reshape(values.shape)

    def _beyond(self, values: Floats, low: Floats, high: Floats) -> Flags:
        runs = by_channel(values, len(self.least))
        return np.asarray((runs < low) | (runs > high)).reshape(values.shape)

    @cached_property
    def _table(self) -> Floats:
        return np.array([self.least, self.most, self.low_fence, self.high_fence])[..., np.newaxis]

    @cached_property
    def _margins(self) -> Floats:
        """Returns the ordinary range, with its own length added at each end."""
        least, most = self._table[:2]
        return np.array([least - (most - least), most + (most - least)])

    @cached_property
    def _ordinary(self) -> tuple[Floats, Floats]:
        """Returns the narrowest of all the ranges."""
        ends = np.concatenate([self._margins, self._table[2:], self.input_table])[..., 0]
        return ends[::2].max(axis=0), ends[1::2].min(axis=0)

    @cached_property
    def input_table(self) -> Floats:
        """Returns where squashing starts, below and above, then where values count as missing."""
        table = np.concatenate([self._margins, self._table[2:]])
        for each in self.outliers:
            side = int(each.most > self.most[each.channel])
            if each.count >= _MIN_LEARNABLE:
                table[side, each.channel] = self._table[side, each.channel]
                table[2 + side, each.channel] = NO_FENCES[side]
        return table


def can_bound(rows: Rows) -> bool:
    """Returns whether the rows are enough to tell what lies far from them."""
    return len(rows) >= MIN_VALUES


def check_limits(limits: OutlierLimits | None, *allowed: int) -> None:
    """Raises ValueError if limits that were read from a file have the wrong number of channels."""
    if limits and len(limits.least) not in allowed:
        raise ValueError("the limits have the wrong number of channels")
