"""Numbers for each row, or for the rows to come."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from app.data.dataset import Column, Dataset, Rows, number_label
from app.data.far_targets import Evidence
from app.data.outliers import SAMPLED_ROWS, is_sentinel
from app.errors import Refusal, listing
from app.learning.clipping import Limits, check_limits
from app.learning.samples import Flags, Samples
from app.learning.scaling import Floats, Scaling, blocks, check_channels, scaled, thinned, unscaled
from app.learning.target_range import range_of
from app.learning.tasks.base import NUMBER_LOSSES, Array, Cells, Prediction, Task, repeated
from app.learning.tasks.scores import number_scores
from engine.errors import show_shape

_SAMPLED_WINDOWS = 10_000
_SAMPLED_VALUES = 1 << 22
_SHOWN = 5
_LEVEL_ROWS = 5
_MAX_JUMP = 6  # times as far as a series has come


@dataclass(frozen=True)
class _Quantities(Task):
    sources: tuple[str, ...]
    size: int
    """How many numbers a row has in them."""
    scalar: bool
    """Whether those are shown as one number rather than a list."""
    mean: tuple[float, ...] = ()
    scaling: Scaling | None = None
    limits: Limits | None = None
    """The loss takes an outlier for a value that says nothing. Metrics take it as it is."""
    ranges: tuple[tuple[float, float], ...] = ()
    """The lowest and the highest prediction for each number."""

    def __post_init__(self) -> None:
        check_channels(self.scaling, self.size)
        check_limits(self.limits, self.size)
        if len(self.ranges) not in (0, self.size):
            raise ValueError("there must be a range for each number")

    @classmethod
    def of(cls, columns: list[Column], *, one_name: bool) -> Self:
        size = sum(map(_width, columns))
        return cls(tuple(column.name for column in columns), size, scalar=one_name and size == 1)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.sources

    @property
    def losses(self) -> tuple[str, ...]:
        return NUMBER_LOSSES

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("rmse", "mae", "r2")

    def score(self, summary: Array) -> dict[str, float]:
        """In the target's own units."""
        return number_scores(summary[:, 0], summary[:, 1])

    def outlier_warnings(self) -> list[str]:
        outliers, names = self.limits.outliers if self.limits else (), self.names()
        warnings = []
        for channel in sorted({each.channel for each in outliers})[:_SHOWN]:
            own = [each for each in outliers if each.channel == channel]
            ends = dict.fromkeys(number_label(end) for each in own for end in (each.least, each.most))
            count = sum(each.count for each in own)
            rows = f"{count:,} training {'row' if count == 1 else 'rows'}"
            warnings.append(
                f"In {rows}, `{names[channel]}` is far from its other values ({listing(ends)}), and no input "
                f"was found to predict that. Training takes such targets as {self._stand_in}. "
                "If they are real, set `normalize` to false to learn them."
            )
        return warnings

    @property
    def _stand_in(self) -> str:
        return "the mean"

    def _with_statistics(
        self, dataset: Dataset, rows: Rows, normalize: bool, evidence: Evidence, moments: Floats | None = None
    ) -> Self:
        """The rows of series come with their `moments`."""
        columns = [dataset[name] for name in self.sources]
        parts = [Limits.fit(column.values, rows, _width(column), evidence) for column in columns]
        scaling = Scaling.join(
            [
                part.scaling(column.values, rows)
                if normalize
                else Scaling.fit(column.values, rows, _width(column))
                for part, column in zip(parts, columns, strict=True)
            ]
        )
        limits, places = Limits.join(parts), self._thinned(np.arange(len(rows)))
        values = self._values(
            dataset, rows[places if moments is None else places[np.argsort(moments[places])]]
        )
        ranges = tuple(
            range_of(sample[~outliers], least, most, is_series=moments is not None)
            for sample, outliers, least, most in zip(
                values.T, limits.is_outlier(values).T, limits.least, limits.most, strict=True
            )
        )
        fitted = replace(self, mean=scaling.mean, ranges=ranges)
        return replace(fitted, scaling=scaling, limits=limits) if normalize else fitted

    def _thinned(self, rows: Rows) -> Rows:
        return thinned(rows, min(SAMPLED_ROWS, max(256, _SAMPLED_VALUES // self.size)))

    def _in_range(self, values: Floats) -> Floats:
        """An overflow stays one, so that it is noticed."""
        if not self.ranges:
            return values
        return np.where(np.isinf(values), values, values.clip(*np.transpose(self.ranges)))

    def _values(self, dataset: Dataset, rows: Rows) -> Floats:
        columns = [dataset[name] for name in self.sources]
        if (size := sum(map(_width, columns))) != self.size:
            raise Refusal(f"The model predicts {self.size} values for each row, but the target has {size}.")
        return np.hstack([column.values[rows].reshape(len(rows), -1) for column in columns], dtype=np.float64)

    def names(self) -> list[str]:
        is_plain = len(self.sources) == self.size
        return list(self.sources) if is_plain else [f"{self.sources[0]} {n}" for n in range(self.size)]


@dataclass(frozen=True)
class Regression(_Quantities):
    median: tuple[float, ...] = ()
    """Of the training rows. Checkpoints of release 0.1.0 have none."""
    task: Literal["regression"] = "regression"

    baseline = "the mean"

    def fitted(self, samples: Samples, normalize: bool, inputs: Sequence[Column]) -> Self:
        values = self._values(samples.dataset, self._thinned(samples.rows))
        fitted = self._with_statistics(samples.dataset, samples.rows, normalize, Evidence(inputs))
        return replace(fitted, median=tuple(np.median(values, axis=0).tolist()))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,)

    def encode(self, samples: Samples) -> Array:
        values = self._values(samples.dataset, samples.rows)
        if self.limits:
            values = np.where(self.limits.is_outlier(values), self.mean, values)
        return scaled(self.scaling, values).astype(np.float32)

    def has_outliers(self, samples: Samples) -> bool:
        """Returns whether an outlier among the samples would rule their RMSE."""
        parts = (samples.rows[block] for block in blocks(len(samples), self.size))
        limits, dataset = self.limits, samples.dataset
        return limits is not None and any(
            limits.is_outlier(self._values(dataset, rows)).any() for rows in parts
        )

    def naive(self, samples: Samples, *, median: bool = False) -> Floats:
        """Returns training's mean or, for a task that has one, its `median`: the best constant under L1."""
        constant = self.median if median else self.mean
        return repeated(scaled(self.scaling, np.array([constant]))[0], len(samples))

    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        return np.stack([self._values(samples.dataset, samples.rows), self._estimates(outputs)], axis=1)

    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        return [{"value": row[0] if self.scalar else row} for row in self._estimates(outputs).tolist()]

    def tabulate(self, predictions: Sequence[Prediction]) -> Cells:
        values = _as_columns(predictions)
        return {f"predicted {name}": each for name, each in zip(self.names(), values, strict=True)}

    def _estimates(self, outputs: Floats) -> Floats:
        return self._in_range(unscaled(self.scaling, outputs))


@dataclass(frozen=True)
class Forecasting(_Quantities):
    """The output has every target of the first step ahead, then those of the second, and so on."""

    window: int = 1
    horizon: int = 1
    from_last: bool = False
    """Whether the network gives the change from the last value, which lets a forecast follow a trend."""
    task: Literal["forecasting"] = "forecasting"

    baseline = "the last value"

    def fitted(self, samples: Samples, normalize: bool, inputs: Sequence[Column]) -> Self:
        assert samples.steps is not None
        ahead = replace(samples, picks=samples.picks + self.horizon).history(self.horizon)
        rows, moments = samples.steps.rows[ahead], samples.steps.moments[ahead]
        steps, previous = samples.steps, np.arange(len(samples.dataset))
        follows = steps.series[1:] == steps.series[:-1]
        previous[steps.rows[1:][follows]] = steps.rows[:-1][follows]
        evidence = Evidence([each for each in inputs if each.name not in self.sources], previous, self.window)
        levels = self._with_statistics(samples.dataset, rows, normalize, evidence, moments)
        if levels.scaling is None:
            return levels
        some = samples[thinned(np.arange(len(samples)), _SAMPLED_WINDOWS)]
        last = levels._last(some)
        changes = (levels._ordinary_truth(some, last) - last).reshape(-1, self.size)
        spread = np.sqrt(np.mean(changes**2, axis=0))
        # Where the last value says less than the mean does, it would only be noise to cancel.
        if np.mean((spread / levels.scaling.std) ** 2) >= 1:
            return levels
        scaling = Scaling((0.0,) * self.size, tuple(np.where(spread > 0, spread, 1.0).tolist()))
        return replace(levels, scaling=scaling, from_last=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.horizon * self.size,)

    @property
    def history(self) -> int:
        return self.window

    def encode(self, samples: Samples) -> Array:
        return self._as_outputs(
            self._ordinary_truth(samples, self._last(samples) if self.from_last else np.array(self.mean)),
            samples,
        )

    def has_outliers(self, samples: Samples) -> bool:
        """Returns whether an outlier among the samples would rule their RMSE."""
        parts = (samples[block] for block in blocks(len(samples), self.shape[0]))
        return any(self._is_outlier(self._truth(part), part).any() for part in parts)

    def naive(self, samples: Samples) -> Floats:
        return self._as_outputs(np.repeat(self._last(samples), self.horizon, axis=1), samples)

    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        pair = (self._truth(samples), self._in_range(self._forecasts(outputs, samples)))
        return np.stack([each.reshape(-1, self.size) for each in pair], axis=1)

    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        forecasts = self._in_range(self._forecasts(outputs, samples))
        if self.scalar:
            forecasts = forecasts[:, 0, 0] if self.horizon == 1 else forecasts[:, :, 0]
        return [{"value": value} for value in forecasts.tolist()]

    def tabulate(self, predictions: Sequence[Prediction]) -> Cells:
        values = _as_columns(predictions)
        names = [f"predicted {name} +{ahead}" for ahead in self._future for name in self.names()]
        return dict(zip(names, values, strict=True))

    def rebased(self, outputs: Floats, samples: Samples, donors: Samples, column: str) -> Floats:
        """Outputs that mean for `samples` what these do where `column` has the past of `donors`."""
        if not self.from_last or column not in self.sources:
            return outputs
        widths = [_width(samples.dataset[name]) for name in self.sources]
        is_swapped = np.repeat(np.array(self.sources) == column, widths)
        shift = (self._last(donors) - self._last(samples)) * is_swapped
        return self._as_outputs(self._forecasts(outputs, samples) + shift, samples)

    @property
    def _stand_in(self) -> str:
        return "no change" if self.from_last else "the mean"

    @property
    def _future(self) -> range:
        return range(1, self.horizon + 1)

    def _at(self, samples: Samples, offsets: range) -> Floats:
        values = self._values(samples.dataset, samples.around(offsets).ravel())
        return values.reshape(len(samples), len(offsets), self.size)

    def _truth(self, samples: Samples) -> Floats:
        return self._at(samples, self._future)

    def _ordinary_truth(self, samples: Samples, fill: Floats) -> Floats:
        truth = self._truth(samples)
        return np.where(self._is_outlier(truth, samples), fill, truth)

    def _ordinary_at(self, samples: Samples, offset: int) -> Floats:
        values = self._at(samples, range(offset, offset + 1))
        return np.where(self._is_outlier(values, samples), np.nan, values)

    def _is_outlier(self, values: Floats, samples: Samples) -> Flags:
        """A value beyond training's fences is no outlier if its series has moved there too."""
        if self.limits is None:
            return np.zeros(values.shape, bool)
        flags = self.limits.is_outlier(values.reshape(-1, self.size)).reshape(values.shape)
        if not (suspects := flags.any(axis=(1, 2))).any():
            return flags
        far, level = values[suspects], self._level(samples[suspects])
        least, most = self.limits.least, self.limits.most
        travelled = np.maximum(level - least, most - level)
        has_moved = ((level < least) | (level > most)) & (np.abs(far - level) <= _MAX_JUMP * travelled)
        # A run of sentinels, as from a broken sensor, is no new level.
        known = [end for each in self.limits.outliers for end in (each.least, each.most)]
        known += filter(is_sentinel, np.unique(far[far == level]).tolist())
        flags[suspects] &= ~has_moved | np.isin(far, known)
        return flags

    def _level(self, samples: Samples) -> Floats:
        """Returns the median of each window's latest values."""
        latest = np.sort(self._at(samples, range(1 - min(self.window, _LEVEL_ROWS), 1)), axis=1)
        return np.take_along_axis(latest, np.count_nonzero(~np.isnan(latest), axis=1, keepdims=True) // 2, 1)

    def _last(self, samples: Samples) -> Floats:
        """The latest ordinary value that the window has, or else the mean."""
        last = self._ordinary_at(samples, 0)
        for back in range(1, self.window):
            if not (lacking := np.isnan(last).any(axis=(1, 2))).any():
                return last
            earlier = self._ordinary_at(samples[lacking], -back)
            last[lacking] = np.where(np.isnan(last[lacking]), earlier, last[lacking])
        return np.where(np.isnan(last), self.mean, last)

    def _origin(self, samples: Samples) -> Floats | float:
        """The network cannot see a level beyond the fences, so such a level is added to its output."""
        if self.from_last:
            return self._last(samples)
        if self.limits is None:
            return 0.0
        level = self._level(samples)
        has_moved = self.limits.is_outlier(level[:, 0])[:, np.newaxis] & ~self._is_outlier(level, samples)
        return np.where(has_moved, level - self.mean, 0.0)

    def _as_outputs(self, values: Floats, samples: Samples) -> Floats:
        by_step = (values - self._origin(samples)).reshape(-1, self.size)
        return scaled(self.scaling, by_step).reshape(len(samples), -1).astype(np.float32)

    def _forecasts(self, outputs: Floats, samples: Samples) -> Floats:
        by_step = unscaled(self.scaling, outputs.reshape(-1, self.size))
        return by_step.reshape(len(samples), self.horizon, self.size) + self._origin(samples)


def _as_columns(predictions: Sequence[Prediction]) -> list[list[Any]]:
    return list(np.reshape([each["value"] for each in predictions], (len(predictions), -1)).T.tolist())


def _width(column: Column) -> int:
    if column.type not in ("number", "array"):
        raise Refusal(f"Only numbers can be estimated, but the type of `{column.name}` is {column.type}.")
    if len(column.shape) > 1:
        raise Refusal(
            f"A target is a number or a vector, but `{column.name}` is {show_shape(column.shape)}. "
            "If it has a class for each pixel, set the task to `segmentation`."
        )
    return int(column.values[0].size)
