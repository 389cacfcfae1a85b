"""Defines forecasting, which predicts numbers for the rows to come, each with an 80% band."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from app.data.dataset import Column, number_label
from app.data.target_outliers import TargetInputs
from app.errors import listing
from app.learning.forecasts.band import POINT_REACH
from app.learning.forecasts.lineup import Lineup
from app.learning.forecasts.proposal import propose_forecast
from app.learning.forecasts.scores import ErrorSums, is_scored, naive_errors, scored
from app.learning.forecasts.statistics import SeriesStatistics
from app.learning.forecasts.window_scaling import MAX_CHANGE, ScaledSeries
from app.learning.samples import NO_ROW, Samples
from app.learning.scaling import Floats, blocks
from app.learning.tasks.base import (
    NUMBER_LOSSES,
    Array,
    ExplainedOutput,
    Inputs,
    LossConfig,
    OutputColumns,
    Prediction,
    TargetRequest,
    Task,
)
from app.learning.tasks.numeric_columns import width_of
from app.learning.tasks.series_outputs import MEDIAN, QUANTILES, SeriesOutputs
from engine.train.examples import IGNORE_VALUE

if TYPE_CHECKING:
    from app.learning.draft import JobDraft

_SHOWN = 3
_QUANTILE_LOSS = "QuantileLoss"


@dataclass(frozen=True)
class Forecasting(SeriesOutputs):
    """Predicts every target of the first step ahead, then those of the second, and so on."""

    task: Literal["forecasting"] = "forecasting"

    baseline = "the seasonal naive forecast"
    losses = (*NUMBER_LOSSES, _QUANTILE_LOSS)
    is_per_row = False
    is_timed = True

    # Fitting

    @classmethod
    def of(cls, request: TargetRequest) -> Self:
        timeline = request.timeline
        assert timeline is not None
        return replace(
            super().of(request), window=timeline.window, horizon=timeline.horizon, timeline=timeline
        )

    def fitted(self, samples: Samples, normalize: bool, inputs: Sequence[Column]) -> Self:
        assert samples.steps is not None and self.timeline is not None
        ahead = replace(samples, picks=samples.picks + self.horizon).history(self.horizon)
        ahead = ahead[is_scored(self._values.at(replace(samples, picks=ahead), range(1)))[:, 0]]
        rows, moments = samples.steps.rows[ahead], samples.steps.moments[ahead]
        steps = samples.steps.take(np.flatnonzero(samples.steps.rows != NO_ROW))
        previous = np.arange(len(samples.dataset))
        follows = steps.series[1:] == steps.series[:-1]
        previous[steps.rows[1:][follows]] = steps.rows[:-1][follows]
        others = {each.name: each for each in inputs if each.name not in self.sources}
        evidence = TargetInputs(list(others.values()), previous, self.window)
        pooled = self._with_statistics(samples.dataset, rows, normalize, evidence, moments)
        statistics = SeriesStatistics.fit(self.timeline, samples, pooled._values, rows)
        return replace(pooled, statistics=statistics, by_window=normalize)

    def inheriting(self, earlier: Iterable[Task]) -> Self:
        pointwise = (replace(old, has_quantiles=False) for old in earlier if isinstance(old, Forecasting))
        return super().inheriting(pointwise)

    def _scaled_as(self, old: Self) -> Self:
        statistics = self.statistics
        if statistics and old.statistics and (old.horizon, old.size) == (self.horizon, self.size):
            statistics = statistics.inheriting(old.statistics)
        return replace(
            self, scaling=old.scaling, from_last=old.from_last, by_window=old.by_window, statistics=statistics
        )

    @property
    def has_several_shapes(self) -> bool:
        return True

    def shaped(self, given: tuple[int, ...], loss_type: str | None) -> Self:
        gives_three = given == (self.horizon * self.size, len(QUANTILES))
        return replace(self, has_quantiles=gives_three or loss_type == _QUANTILE_LOSS)

    @property
    def suited_losses(self) -> tuple[str, ...]:
        return (_QUANTILE_LOSS,) if self.has_quantiles else NUMBER_LOSSES

    # Inputs and targets

    @property
    def history(self) -> int:
        return self.window

    def scaled_series(self, lineup: Lineup) -> dict[str, ScaledSeries]:
        if not (self.statistics and self.by_window):
            return {}
        series, dataset = self.statistics.series(lineup, self._values), lineup.samples.dataset
        ends = np.cumsum([0, *(width_of(dataset[name]) for name in self.sources)]).tolist()
        return {name: series.part(slice(*ends[n : n + 2])) for n, name in enumerate(self.sources)}

    def novelty(self, samples: Samples) -> dict[str, list[str]]:
        """Warns only of outliers, since any level is as good as another to a window that is scaled."""
        if not self.by_window:
            return {}
        lines = replace(samples, picks=samples.history(self.window))
        values, found = self._values.at(lines, range(1)), {name: list[str]() for name in self.sources}
        is_far = self._values.is_outlier(values, lines)
        for place in np.flatnonzero(is_far.any(axis=(0, 1)))[:_SHOWN].tolist():
            far = listing(
                map(number_label, np.unique(values[..., place][is_far[..., place]]).tolist()), _SHOWN
            )
            found[self.sources[0]].append(
                f"`{self.names()[place]}` has {far}, far outside training's range. The forecast takes that "
                "as missing, but follows a series that stays at a new level."
            )
        return found

    def encode(self, samples: Samples) -> Array:
        """Returns the targets as outputs. An outlier is taken for the simple forecast, or else the mean."""
        origin, unit = self._frame(samples, self._outlook(samples))
        truth = self._values.ordinary(samples, self._future)
        if self.by_window:
            changes = np.nan_to_num((truth - origin) / unit).clip(-MAX_CHANGE, MAX_CHANGE)
        else:
            changes = (
                np.where(np.isnan(truth), origin if self.from_last else self.mean, truth) - origin
            ) / unit
        if self.has_blanks:
            changes[~is_scored(self._values.at(samples, self._future))] = IGNORE_VALUE
        return changes.reshape(len(samples), -1).astype(np.float32)

    @property
    def has_blanks(self) -> bool:
        return self.timeline is not None and self.timeline.masks_blanks

    @property
    def _stand_in(self) -> str:
        return "missing"

    def has_outliers(self, samples: Samples) -> bool:
        parts, values = (samples[block] for block in blocks(len(samples), self.shape[0])), self._values
        return any(values.is_outlier(values.at(part, self._future), part).any() for part in parts)

    # Scores

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("mase", "smape", "mae", "rmse", "r2")

    def score(self, summary: Array) -> dict[str, float]:
        summary = scored(summary)
        return ErrorSums.of(summary).metrics() | {"r2": super().score(summary)["r2"]}

    def metrics_unlike(self, other: Task) -> tuple[str, ...]:
        return () if isinstance(other, Forecasting) and other._season == self._season else ("mase",)

    def monitor(self, validation: Samples) -> str:
        return "val_mase"

    def baseline_name(self, loss: LossConfig) -> str:
        return self.baseline if self._season > 1 else "the last value"

    def naive(self, samples: Samples) -> Floats:
        outlook = self._outlook(samples)
        origin, unit = self._frame(samples, outlook)
        values = self._values.seasonal_naive(samples, self._season, self.horizon)
        if outlook and self.has_quantiles:
            reach = POINT_REACH * outlook.unit
            return self._as_outputs([values - reach, values, values + reach], origin, unit)
        return self._as_outputs([values], origin, unit)

    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        value, *band = self._answers(outputs, samples).values()
        naive = np.broadcast_to(self._naive_errors(samples), value.shape)
        parts = (self._values.at(samples, self._future), value, naive, *band)
        return np.stack([each.reshape(-1, self.size) for each in parts], axis=1)

    def _naive_errors(self, samples: Samples) -> Floats:
        steps = samples.steps
        assert steps is not None
        first = int(np.searchsorted(steps.series, steps.series[samples.picks.min()]))
        span = np.arange(first, samples.picks.max() + 1)
        values = self._values.at(replace(samples, picks=span), range(1))[:, 0]
        errors = naive_errors(values, steps.series[span], self._season)
        return np.asarray(errors[samples.picks - first, np.newaxis])

    # Predictions

    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        answers = self._answers(outputs, samples)
        shown = np.s_[:] if not self.scalar else np.s_[:, 0, 0] if self.horizon == 1 else np.s_[:, :, 0]
        columns = (each[shown].tolist() for each in answers.values())
        return [dict(zip(answers, row, strict=True)) for row in zip(*columns, strict=True)]

    def tabulate(self, outputs: Floats, samples: Samples) -> OutputColumns:
        return self._cells(self._answers(outputs, samples))

    @property
    def reply_size(self) -> int:
        return self.horizon * self.size * (len(QUANTILES) if self.statistics else 1)

    @property
    def output_names(self) -> Sequence[str]:
        return [f"{name} +{ahead}" for ahead in self._future for name in self.names()]

    @classmethod
    def propose(cls, draft: "JobDraft", columns: list[Column]) -> None:
        propose_forecast(draft, columns)

    # Explanations

    def explained(self, focus: ExplainedOutput, outputs: Floats, inputs: Inputs) -> Floats:
        """Returns the value with no closure imposed, since a variant may be open."""
        outlook = self._outlook(focus.sample)
        value = self._forecasts(outputs, focus.sample, outlook)[0]
        value = self.uncalibrated()._bounded(value, focus.sample, outlook)
        return value.reshape(len(outputs), -1)[:, focus.place]

    def slope(self, focus: ExplainedOutput, outputs: Floats) -> Floats:
        unit = self._frame(focus.sample, self._outlook(focus.sample))[1]
        slope = np.zeros((1, self.shape[0], len(QUANTILES)))
        slope[0, focus.place, MEDIAN] = np.broadcast_to(unit, (1, self.horizon, self.size)).flat[focus.place]
        return slope if self.has_quantiles else slope[..., MEDIAN]

    def rebased(self, outputs: Floats, samples: Samples, donors: Samples, column: str) -> Floats:
        """Returns the outputs moved by a swap of the target or of a closure, which bypass the network."""
        closures = self.statistics.closures if self.statistics else ()
        is_closure = any(each.column == column for each in closures)
        if not is_closure and not (column in self.sources and (self.by_window or self.from_last)):
            return outputs
        own, other = self._outlook(samples), self._outlook(donors)
        origin, unit = self._frame(samples, own)
        if own and other and is_closure:
            new_origin, new_unit = self._frame(samples, own._replace(is_closed=other.is_closed))
        else:
            widths = [width_of(samples.dataset[name]) for name in self.sources]
            is_swapped = np.repeat(np.array(self.sources) == column, widths)
            theirs = self._frame(donors, own and other and other._replace(is_closed=own.is_closed))
            new_origin, new_unit = (
                np.where(is_swapped, *pair) for pair in zip(theirs, (origin, unit), strict=True)
            )
        return self._as_outputs([new_origin + each * new_unit for each in self._split(outputs)], origin, unit)
