"""Defines the views of tasks that estimate numbers, for a row or for the rows after it."""

from typing import Any, TypeVar

import numpy as np

from app.data.dataset import Rows
from app.data.scanning import seeded_rows
from app.errors import Refusal
from app.learning.scaling import Floats
from app.learning.tasks.base import Array, OutputColumns
from app.learning.tasks.forecasting import Forecasting
from app.learning.tasks.regression import Regression
from app.learning.tasks.scores import regression_metrics
from app.learning.tasks.views.base import EvaluationView, Json, position, scan
from app.learning.timeline import MAX_SERIES_NAMED, Timeline

TargetT = TypeVar("TargetT", Regression, Forecasting)

_BINS = 41
_MIN_HISTORY = 60


class _NumericView(EvaluationView[TargetT]):
    """Shows estimates by the root mean square of a sample's residuals, in the targets' own units."""

    @classmethod
    def keep(cls, target: TargetT, outputs: Floats, encoded: Array, summary: Array) -> dict[str, Array]:
        residuals = (summary[:, 0] - summary[:, 1]).reshape(len(outputs), -1)
        return {"error": np.sqrt(np.mean(residuals**2, axis=1))}

    @classmethod
    def describe(cls, target: TargetT, timeline: Timeline | None) -> Json:
        if timeline is None:
            return {"columns": target.names()}
        time = timeline.time.column if timeline.time else None
        return {"columns": target.names(), "horizon": timeline.horizon, "time": time}

    @property
    def _pairs(self) -> Floats:
        """Returns the values by sample, step ahead, actual or predicted, and column."""
        return self.arrays["summary"].reshape(len(self.samples), -1, 2, self.target.size)

    def _column(self, name: str | None) -> int:
        return 0 if name is None else position(name, self.target.names(), "column")

    def _step(self, ahead: int) -> int:
        if ahead > (horizon := self._pairs.shape[1]):
            raise Refusal(f"`ahead` is at most the horizon, which is {horizon:,}.")
        return ahead - 1

    def residuals(self, column: str | None, ahead: int, points: int) -> Json:
        place, step = self._column(column), self._step(ahead)
        actual, predicted = np.concatenate(
            [part[:, step, :, place].copy() for (part,) in scan(self._pairs)]
        ).T
        residuals = actual - predicted
        reach = float(np.abs(residuals).max()) or 1.0
        counts, edges = np.histogram(residuals, _BINS, (-reach, reach))
        # A sample alone would miss the few points that are the reason to look.
        shown = np.argsort(-np.abs(residuals), kind="stable")[: points // 20]
        shown = np.union1d(
            shown, seeded_rows(range(len(actual)), points - len(shown) if len(actual) > points else points)
        )
        rows = zip(
            self.samples[shown].rows.tolist(), actual[shown].tolist(), predicted[shown].tolist(), strict=True
        )
        return {
            "column": self.target.names()[place],
            "metrics": regression_metrics(actual[:, np.newaxis], predicted[:, np.newaxis]),
            "mean": float(residuals.mean()),
            "histogram": {"edges": edges.tolist(), "counts": counts.tolist()},
            "points": [{"row": row, "actual": true, "predicted": guess} for row, true, guess in rows],
        }

    def answers(self, places: Rows) -> list[Json]:
        return [
            {"actual": pair[:, 0].ravel().tolist(), "predicted": pair[:, 1].ravel().tolist()}
            for pair in self._pairs[places]
        ]


class RegressionView(_NumericView[Regression], task="regression"):
    def tabulate(self, places: Rows) -> OutputColumns:
        cells, pairs = {}, self._pairs[places, 0]
        bounds = self.target.bounds(pairs[:, 1])
        for place, name in enumerate(self.target.names()):
            actual, predicted = pairs[:, :, place].T
            cells[f"predicted {name}"] = predicted.tolist()
            cells[f"residual of {name}"] = (actual - predicted).tolist()
        for end, values in bounds.items():
            cells |= {
                f"{end} {name}": each
                for name, each in zip(self.target.names(), values.T.tolist(), strict=True)
            }
        return cells

    def answers(self, places: Rows) -> list[Json]:
        answers = super().answers(places)
        for end, values in self.target.bounds(self._pairs[places, 0, 1]).items():
            for answer, own in zip(answers, values.tolist(), strict=True):
                answer[end] = own
        return answers

    def residuals(self, column: str | None, ahead: int, points: int) -> Json:
        found = super().residuals(column, ahead, points)
        if not self.target.intervals:
            return found
        place, sums = self._column(column), np.zeros(3)
        for (pairs,) in scan(self._pairs[:, 0]):
            low, high = (each[:, place] for each in self.target.bounds(pairs[:, 1]).values())
            sums += np.sum([pairs[:, 0, place] < low, pairs[:, 0, place] > high, high - low], axis=1)
        (below, above, widths), rows = sums.tolist(), len(self.samples)
        counts = {"held": rows - int(below + above), "below": int(below), "above": int(above)}
        return found | {"interval": counts | {"mean_width": widths / rows}}


class ForecastingView(_NumericView[Forecasting], task="forecasting"):
    """Shows an evaluation of forecasts. A sample is a window, and its row is the last that the model saw."""

    @property
    def _timeline(self) -> Timeline:
        assert self.timeline is not None
        return self.timeline

    def _times(self, rows: Rows) -> list[Any]:
        """Returns the rows' times or, with no time column, their own numbers."""
        if self._timeline.time is None:
            return list(rows.tolist())
        times = self._timeline.times(self.samples.dataset, rows)
        return times.texts(range(len(rows))) if times.type == "date" else list(times.values.tolist())

    def answers(self, places: Rows) -> list[Json]:
        timeline, answers = self._timeline, super().answers(places)
        spans = self.samples[places].around(range(timeline.past.start, timeline.future.stop))
        for answer, rows in zip(answers, spans, strict=True):
            answer["times"] = self._times(rows)
            answer["history"] = _nan_as_none(
                self.target.values_at(self.samples.dataset, rows[: timeline.window]).ravel()
            )
        return answers

    def tabulate(self, places: Rows) -> OutputColumns:
        cells, pairs = {}, self._pairs[places]
        rows = self.samples[places].around(self._timeline.future)
        for step in range(self.target.horizon):
            if time := self._timeline.time:
                cells[f"{time.column} +{step + 1}"] = self._times(rows[:, step])
            for place, name in enumerate(self.target.names()):
                cells[f"actual {name} +{step + 1}"] = pairs[:, step, 0, place].tolist()
                cells[f"predicted {name} +{step + 1}"] = pairs[:, step, 1, place].tolist()
        return cells

    def forecasts(self, column: str | None, series: int, ahead: int, offset: int, limit: int) -> Json:
        """Returns one series in time order, from some history before its first forecast."""
        place, step = self._column(column), self._step(ahead)
        steps, picks = self.samples.steps, self.samples.picks
        assert steps is not None
        codes, firsts, sizes = np.unique(steps.series[picks], return_index=True, return_counts=True)
        if series >= len(codes):
            raise Refusal(f"`series` counts from 0, and {len(codes):,} were evaluated.")
        first, last = int(picks[firsts[series]]), int(picks[firsts[series] + sizes[series] - 1])
        history = max(self.target.window, _MIN_HISTORY)
        start = max(int(np.searchsorted(steps.series, codes[series])), first + 1 - history)
        span = range(start, last + self.target.horizon + 1)
        shown = np.array(span[offset : offset + limit], np.int64)
        origins = np.searchsorted(picks, shown - ahead).clip(max=len(picks) - 1)
        is_forecast = picks[origins] == shown - ahead
        rows = steps.rows[shown]
        items = zip(
            self._times(rows),
            _nan_as_none(self.target.values_at(self.samples.dataset, rows)[:, place]) if len(rows) else [],
            _nan_as_none(np.where(is_forecast, self._pairs[origins, step, 1, place], np.nan)),
            np.where(is_forecast, self.samples[origins].rows, None).tolist(),  # type: ignore[call-overload]
            strict=True,
        )
        named = steps.rows[picks[firsts[:MAX_SERIES_NAMED]]].tolist()
        return {
            "items": [dict(zip(("time", "actual", "predicted", "row"), each, strict=True)) for each in items],
            "total": len(span),
            "series": [self._timeline.name_of(self.samples.dataset, row) for row in named],
        }


def _nan_as_none(values: Floats) -> list[float | None]:
    return [None if value != value else value for value in values.tolist()]
