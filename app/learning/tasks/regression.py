"""Numbers for each row, or for the rows to come."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from app.data.dataset import Column, Dataset, Rows
from app.errors import Refusal
from app.learning.samples import Samples
from app.learning.scaling import Floats, Scaling, check_channels, scaled, thinned, unscaled
from app.learning.tasks.base import NUMBER_LOSSES, Array, Cells, Prediction, Task, repeated
from app.learning.tasks.scores import number_scores
from engine.errors import show_shape

_SAMPLED_WINDOWS = 10_000
_SAMPLED_VALUES = 1 << 22


@dataclass(frozen=True)
class _Quantities(Task):
    sources: tuple[str, ...]
    size: int
    """How many numbers a row has in them."""
    scalar: bool
    """Whether those are shown as one number rather than a list."""
    mean: tuple[float, ...] = ()
    scaling: Scaling | None = None

    def __post_init__(self) -> None:
        check_channels(self.scaling, self.size)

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

    def _with_statistics(self, dataset: Dataset, rows: Rows, normalize: bool) -> Self:
        columns = [dataset[name] for name in self.sources]
        scaling = Scaling.join([Scaling.fit(column.values, rows, _width(column)) for column in columns])
        return replace(self, mean=scaling.mean, scaling=scaling if normalize else None)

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

    def fitted(self, samples: Samples, normalize: bool) -> Self:
        values = self._values(samples.dataset, thinned(samples.rows, max(16, _SAMPLED_VALUES // self.size)))
        fitted = self._with_statistics(samples.dataset, samples.rows, normalize)
        return replace(fitted, median=tuple(np.median(values, axis=0).tolist()))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,)

    def encode(self, samples: Samples) -> Array:
        return scaled(self.scaling, self._values(samples.dataset, samples.rows)).astype(np.float32)

    def naive(self, samples: Samples, *, median: bool = False) -> Floats:
        """Returns training's mean or, for a task that has one, its `median`: the best constant under L1."""
        constant = self.median if median else self.mean
        return repeated(scaled(self.scaling, np.array([constant]))[0], len(samples))

    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        return np.stack(
            [self._values(samples.dataset, samples.rows), unscaled(self.scaling, outputs)], axis=1
        )

    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        return [{"value": row[0] if self.scalar else row} for row in unscaled(self.scaling, outputs).tolist()]

    def tabulate(self, predictions: Sequence[Prediction]) -> Cells:
        values = _as_columns(predictions)
        return {f"predicted {name}": each for name, each in zip(self.names(), values, strict=True)}


@dataclass(frozen=True)
class Forecasting(_Quantities):
    """The output has every target of the first step ahead, then those of the second, and so on."""

    window: int = 1
    horizon: int = 1
    from_last: bool = False
    """Whether the network gives the change from the last value, which lets a forecast follow a trend."""
    task: Literal["forecasting"] = "forecasting"

    baseline = "the last value"

    def fitted(self, samples: Samples, normalize: bool) -> Self:
        some = samples[thinned(np.arange(len(samples)), _SAMPLED_WINDOWS)]
        levels = self._with_statistics(some.dataset, some.around(self._future).ravel(), normalize)
        if levels.scaling is None:
            return levels
        changes = (levels._truth(some) - levels._last(some)).reshape(-1, self.size)
        spread = np.sqrt(np.mean(changes**2, axis=0))
        # Where the last value says less than the mean does, it would only be noise to cancel.
        if np.mean((spread / levels.scaling.std) ** 2) >= 1:
            return levels
        scaling = Scaling((0.0,) * self.size, tuple(np.where(spread > 0, spread, 1.0).tolist()))
        return replace(levels, scaling=scaling, from_last=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.horizon * self.size,)

    def encode(self, samples: Samples) -> Array:
        return self._as_outputs(self._truth(samples), samples)

    def naive(self, samples: Samples) -> Floats:
        return self._as_outputs(np.repeat(self._last(samples), self.horizon, axis=1), samples)

    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        pair = (self._truth(samples), self._forecasts(outputs, samples))
        return np.stack([each.reshape(-1, self.size) for each in pair], axis=1)

    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        forecasts = self._forecasts(outputs, samples)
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
    def _future(self) -> range:
        return range(1, self.horizon + 1)

    def _at(self, samples: Samples, offsets: range) -> Floats:
        values = self._values(samples.dataset, samples.around(offsets).ravel())
        return values.reshape(len(samples), len(offsets), self.size)

    def _truth(self, samples: Samples) -> Floats:
        return self._at(samples, self._future)

    def _last(self, samples: Samples) -> Floats:
        """The latest value that the window has, or else the mean."""
        last = self._at(samples, range(1))
        for back in range(1, self.window):
            if not (gaps := np.isnan(last)).any():
                return last
            last[gaps] = self._at(samples, range(-back, 1 - back))[gaps]
        return np.where(np.isnan(last), self.mean, last)

    def _origin(self, samples: Samples) -> Floats | float:
        return self._last(samples) if self.from_last else 0.0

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
