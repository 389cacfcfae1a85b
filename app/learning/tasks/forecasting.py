"""Defines forecasting, which predicts numbers for the rows to come."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from app.data.dataset import Column
from app.data.outliers import is_sentinel
from app.data.target_outliers import TargetInputs
from app.errors import listing
from app.learning.samples import Flags, Samples
from app.learning.scaling import Floats, Scaling, blocks, scaled, subsample, unscaled
from app.learning.tasks.base import Array, Prediction, TargetRequest
from app.learning.tasks.numeric_columns import NumericColumnsTask, width_of

if TYPE_CHECKING:
    from app.learning.draft import JobDraft

_SAMPLED_WINDOWS = 10_000
_LEVEL_ROWS = 5
_MAX_JUMP = 6  # times as far as a series has come


@dataclass(frozen=True)
class Forecasting(NumericColumnsTask):
    """Predicts every target of the first step ahead, then those of the second, and so on."""

    window: int = 1
    horizon: int = 1
    from_last: bool = False
    """Tells whether the network gives the change from the last value, so as to follow a trend."""
    task: Literal["forecasting"] = "forecasting"

    baseline = "the last value"
    is_per_row = False
    is_timed = True

    @classmethod
    def of(cls, request: TargetRequest) -> Self:
        assert request.timeline is not None
        return replace(super().of(request), window=request.timeline.window, horizon=request.timeline.horizon)

    def _scaled_as(self, old: Self) -> Self:
        return replace(self, scaling=old.scaling, from_last=old.from_last)

    def fitted(self, samples: Samples, normalize: bool, inputs: Sequence[Column]) -> Self:
        assert samples.steps is not None
        ahead = replace(samples, picks=samples.picks + self.horizon).history(self.horizon)
        rows, moments = samples.steps.rows[ahead], samples.steps.moments[ahead]
        steps, previous = samples.steps, np.arange(len(samples.dataset))
        follows = steps.series[1:] == steps.series[:-1]
        previous[steps.rows[1:][follows]] = steps.rows[:-1][follows]
        evidence = TargetInputs(
            [each for each in inputs if each.name not in self.sources], previous, self.window
        )
        levels = self._with_statistics(samples.dataset, rows, normalize, evidence, moments)
        if levels.scaling is None:
            return levels
        some = samples[subsample(np.arange(len(samples)), _SAMPLED_WINDOWS)]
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
        parts = (samples[block] for block in blocks(len(samples), self.shape[0]))
        return any(self._is_outlier(self._at(part, self._future), part).any() for part in parts)

    def naive(self, samples: Samples) -> Floats:
        return self._as_outputs(np.repeat(self._last(samples), self.horizon, axis=1), samples)

    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        pair = (self._at(samples, self._future), self._in_range(self._forecasts(outputs, samples)))
        return np.stack([each.reshape(-1, self.size) for each in pair], axis=1)

    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        forecasts = self._in_range(self._forecasts(outputs, samples))
        if self.scalar:
            forecasts = forecasts[:, 0, 0] if self.horizon == 1 else forecasts[:, :, 0]
        return [{"value": value} for value in forecasts.tolist()]

    @property
    def output_names(self) -> Sequence[str]:
        return [f"{name} +{ahead}" for ahead in self._future for name in self.names()]

    @classmethod
    def propose(cls, draft: "JobDraft", columns: list[Column]) -> None:
        timeline = draft.timeline
        assert timeline is not None
        draft.data["exclude"] += [each.name for each in columns if each.type in ("text", "image")]
        reason = "An LSTM reads the latest rows, and is checked on the latest period."
        draft.use("lstm-forecaster", reason, lr=3e-3, steps=3000, epochs=range(3, 20))
        draft.job["clipping"] = {"max_norm": 1.0}
        ahead = draft.data.get("horizon") or timeline.horizon
        times = listing(cell.column for cell in timeline.time_cells)
        order = f"by {times}" if timeline.time else "as in the file"
        rows = "the next row" if ahead == 1 else f"the next {ahead:,} rows"
        draft.reasons.append(f"It forecasts {rows}, with the rows ordered {order}.")

    def rebased(self, outputs: Floats, samples: Samples, donors: Samples, column: str) -> Floats:
        """Returns the outputs moved by a swap of the last value, which bypasses the network."""
        if not self.from_last or column not in self.sources:
            return outputs
        widths = [width_of(samples.dataset[name]) for name in self.sources]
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
        values = self.values_at(samples.dataset, samples.around(offsets).ravel())
        return values.reshape(len(samples), len(offsets), self.size)

    def _ordinary_truth(self, samples: Samples, fill: Floats) -> Floats:
        truth = self._at(samples, self._future)
        return np.where(self._is_outlier(truth, samples), fill, truth)

    def _ordinary_at(self, samples: Samples, offset: int) -> Floats:
        values = self._at(samples, range(offset, offset + 1))
        return np.where(self._is_outlier(values, samples), np.nan, values)

    def _is_outlier(self, values: Floats, samples: Samples) -> Flags:
        """Flags the values beyond training's fences, unless their series has moved there too."""
        if self.limits is None:
            return np.zeros(values.shape, bool)
        flags = self.limits.is_outlier(values.reshape(-1, self.size)).reshape(values.shape)
        if not (suspects := flags.any(axis=(1, 2))).any():
            return flags
        far, level = values[suspects], self._level(samples[suspects])
        minimum, maximum = self.limits.least, self.limits.most
        travelled = np.maximum(level - minimum, maximum - level)
        has_moved = ((level < minimum) | (level > maximum)) & (np.abs(far - level) <= _MAX_JUMP * travelled)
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
        """Returns the latest ordinary value that the window has, or else the mean."""
        last = self._ordinary_at(samples, 0)
        for back in range(1, self.window):
            if not (lacking := np.isnan(last).any(axis=(1, 2))).any():
                return last
            earlier = self._ordinary_at(samples[lacking], -back)
            last[lacking] = np.where(np.isnan(last[lacking]), earlier, last[lacking])
        return np.where(np.isnan(last), self.mean, last)

    def _origin(self, samples: Samples) -> Floats | float:
        """Returns what is added to the output: the last value, or a level beyond the fences."""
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
