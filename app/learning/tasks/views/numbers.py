"""Defines the view of a regression, and what it shares with that of forecasts."""

from typing import Any, TypeVar

import numpy as np

from app.data.dataset import Rows
from app.data.scanning import seeded_rows
from app.errors import Refusal
from app.learning.samples import Samples
from app.learning.scaling import Floats
from app.learning.tasks.base import Array, OutputColumns
from app.learning.tasks.forecasting import Forecasting
from app.learning.tasks.regression import Regression
from app.learning.tasks.scores import regression_metrics
from app.learning.tasks.views.base import EvaluationView, Json, position, scan
from app.learning.timeline import Timeline

TargetT = TypeVar("TargetT", Regression, Forecasting)

_BINS = 41


def nan_as_none(values: Floats) -> list[float | None]:
    return [None if value != value else value for value in values.tolist()]


class NumericView(EvaluationView[TargetT]):
    """Shows estimates by the root mean square of a sample's residuals, in the targets' own units."""

    @classmethod
    def keep(cls, target: TargetT, outputs: Floats, encoded: Array, summary: Array) -> dict[str, Array]:
        residuals = (summary[:, 0] - summary[:, 1]).reshape(len(outputs), -1)
        return {"error": np.sqrt(np.nanmean(residuals**2, axis=1))}

    @classmethod
    def describe(cls, target: TargetT, timeline: Timeline | None) -> Json:
        return {"columns": target.names()}

    @property
    def _summaries(self) -> Floats:
        """Returns the task's summary by sample, step ahead, part, and column."""
        summary = self.arrays["summary"]
        return summary.reshape(len(self.samples), -1, *summary.shape[1:])

    @property
    def _pairs(self) -> Floats:
        """Returns the values by sample, step ahead, actual or predicted, and column."""
        return self._summaries[:, :, :2]

    def _column(self, name: str | None) -> int:
        return 0 if name is None else position(name, self.target.names(), "column")

    def _step(self, ahead: int) -> int:
        if ahead > (horizon := self._pairs.shape[1]):
            raise Refusal(f"`ahead` is at most the horizon, which is {horizon:,}.")
        return ahead - 1

    def residuals(self, column: str | None, ahead: int, points: int) -> Json:
        place, step = self._column(column), self._step(ahead)
        actual, predicted = np.concatenate(
            [part[:, step, :2, place].copy() for (part,) in scan(self._summaries)]
        ).T
        if not len(places := np.flatnonzero(~np.isnan(actual))):
            raise Refusal(f"No forecast has an actual value {ahead:,} ahead. Choose another step.")
        actual, predicted = actual[places], predicted[places]
        residuals = actual - predicted
        reach = float(np.abs(residuals).max()) or 1.0
        counts, edges = np.histogram(residuals, _BINS, (-reach, reach))
        # A sample alone would miss the few points that are the reason to look.
        shown = np.argsort(-np.abs(residuals), kind="stable")[: points // 20]
        shown = np.union1d(
            shown, seeded_rows(range(len(actual)), points - len(shown) if len(actual) > points else points)
        )
        rows = zip(
            self.samples[places[shown]].rows.tolist(),
            actual[shown].tolist(),
            predicted[shown].tolist(),
            strict=True,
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
            {"actual": nan_as_none(pair[:, 0].ravel()), "predicted": pair[:, 1].ravel().tolist()}
            for pair in self._pairs[places]
        ]


class RegressionView(NumericView[Regression], task="regression"):
    def actual_of(self, samples: Samples) -> list[Any]:
        return list(self.target.values_at(samples.dataset, samples.rows).tolist())

    def tabulate(self, places: Rows) -> OutputColumns:
        cells, pairs = OutputColumns(), self._pairs[places, 0]
        bounds = self.target.bounds(pairs[:, 1])
        for place, name in enumerate(self.target.names()):
            actual, predicted = pairs[:, :, place].T
            cells[f"predicted {name}"] = predicted
            cells[f"residual of {name}"] = actual - predicted
        for end, values in bounds.items():
            cells |= {f"{end} {name}": each for name, each in zip(self.target.names(), values.T, strict=True)}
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
