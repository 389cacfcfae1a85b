"""Defines the view of a forecast's evaluation."""

from dataclasses import replace
from typing import Any

import numpy as np

from app.data.dataset import Rows
from app.errors import Refusal
from app.learning.forecasts.scores import ACTUAL, HIGH, LOW, PREDICTED, ErrorSums, is_scored
from app.learning.horizon import times_at
from app.learning.samples import NO_ROW
from app.learning.scaling import Floats, blocks
from app.learning.tasks.base import OutputColumns
from app.learning.tasks.forecasting import Forecasting
from app.learning.tasks.views.base import Json
from app.learning.tasks.views.numbers import NumericView, nan_as_none
from app.learning.timeline import MAX_SERIES_NAMED, Timeline

_MIN_HISTORY = 60


class ForecastingView(NumericView[Forecasting], task="forecasting"):
    """Shows an evaluation of forecasts. A sample is a window, and its row is the last that the model saw."""

    @classmethod
    def describe(cls, target: Forecasting, timeline: Timeline | None) -> Json:
        assert timeline is not None
        time = timeline.time.column if timeline.time else None
        return super().describe(target, timeline) | {"horizon": timeline.horizon, "time": time}

    @property
    def _timeline(self) -> Timeline:
        assert self.timeline is not None
        return self.timeline

    @property
    def _band(self) -> dict[str, int]:
        """Returns where the summary has the band's ends, if the checkpoint has one."""
        return {"low": LOW, "high": HIGH} if self.target.statistics else {}

    def _times(self, places: Rows) -> list[Any]:
        """Returns the times of some steps or, with no time column, their rows' numbers."""
        steps = replace(self.samples, picks=places)
        if self._timeline.time is None:
            return list(steps.rows.tolist())
        times = times_at(self._timeline, steps)
        return times.texts(range(len(places))) if times.type == "date" else list(times.values.tolist())

    def _values(self, places: Rows) -> Floats:
        """Returns the target's values at some steps, with NaN in a gap."""
        rows = replace(self.samples, picks=places).rows
        return np.where(
            (rows == NO_ROW)[:, np.newaxis], np.nan, self.target.values_at(self.samples.dataset, rows)
        )

    def _series(self) -> tuple[Rows, Rows]:
        """Returns each series' first place, and the one after its last."""
        assert self.samples.steps is not None
        _, firsts, sizes = np.unique(self.samples.steps.series[self.samples.picks], True, return_counts=True)
        return firsts, firsts + sizes

    def _name(self, place: int) -> dict[str, str]:
        return self._timeline.name_of(self.samples.dataset, int(self.samples[[place]].rows[0]))

    def answers(self, places: Rows) -> list[Json]:
        timeline, answers = self._timeline, super().answers(places)
        spans = self.samples[places].places(range(timeline.past.start, timeline.future.stop))
        for answer, padded, summary in zip(answers, spans, self._summaries[places], strict=True):
            steps = padded[padded != NO_ROW]
            history = self._values(steps[: -timeline.horizon])
            answer |= {"times": self._times(steps), "history": nan_as_none(history.ravel())}
            answer |= {end: summary[:, part].ravel().tolist() for end, part in self._band.items()}
        return answers

    def tabulate(self, places: Rows) -> OutputColumns:
        cells, summaries = OutputColumns(), self._summaries[places]
        ahead = self.samples[places].places(self._timeline.future)
        for step in range(self.target.horizon):
            if time := self._timeline.time:
                cells[f"{time.column} +{step + 1}"] = self._times(ahead[:, step])
            for place, name in enumerate(self.target.names()):
                for title, part in {"actual": ACTUAL, "predicted": PREDICTED, **self._band}.items():
                    cells[f"{title} {name} +{step + 1}"] = summaries[:, step, part, place]
        return cells

    def forecasts(self, column: str | None, series: int, ahead: int, offset: int, limit: int) -> Json:
        """Returns one series in time order, from some history before its first forecast."""
        place, step = self._column(column), self._step(ahead)
        steps, picks = self.samples.steps, self.samples.picks
        assert steps is not None
        firsts, stops = self._series()
        if series >= len(firsts):
            raise Refusal(f"`series` counts from 0, and {len(firsts):,} were evaluated.")
        first, last = int(picks[firsts[series]]), int(picks[stops[series] - 1])
        history = max(self.target.window, _MIN_HISTORY)
        start = max(int(np.searchsorted(steps.series, steps.series[first])), first + 1 - history)
        span = range(start, last + self.target.horizon + 1)
        shown = np.array(span[offset : offset + limit], np.int64)
        origins = np.searchsorted(picks, shown - ahead).clip(max=len(picks) - 1)
        is_forecast = picks[origins] == shown - ahead
        actual = self._values(shown)[:, place] if len(shown) else np.zeros(0)
        columns: dict[str, list[Any]] = {"time": self._times(shown), "actual": nan_as_none(actual)}
        for key, part in {"predicted": PREDICTED, **self._band}.items():
            columns[key] = nan_as_none(
                np.where(is_forecast, self._summaries[origins, step, part, place], np.nan)
            )
        columns["row"] = np.where(is_forecast, self.samples[origins].rows, None).tolist()  # type: ignore[call-overload]
        return {
            "items": [dict(zip(columns, each, strict=True)) for each in zip(*columns.values(), strict=True)],
            "total": len(span),
            "series": [self._name(each) for each in firsts[:MAX_SERIES_NAMED].tolist()],
        }

    def series_scores(self, column: str | None, offset: int, limit: int) -> Json:
        """Returns the scores of some series beside the baseline's, over all origins and steps ahead."""
        (firsts, stops), own = self._series(), [self._column(column)]
        spans = list(
            zip(
                firsts[offset : offset + limit].tolist(), stops[offset : offset + limit].tolist(), strict=True
            )
        )
        sums, plain = np.zeros((len(spans), 2, len(ErrorSums._fields))), self.target.uncalibrated()
        held, horizon = np.zeros(len(spans)), self.target.horizon
        places = np.arange(spans[0][0], spans[-1][1]) if spans else np.arange(0)
        for some in (places[block] for block in blocks(len(places), 8 * self.target.shape[0])):
            samples, kept = self.samples[some], self._summaries[some][..., own]
            counts = is_scored(self._summaries[some][:, :, ACTUAL])
            outputs = plain.naive(samples)
            naive = plain.summarize(outputs, outputs, samples)[..., own].reshape(len(some), horizon, -1, 1)
            ours = naive.copy()  # It has what MASE divides by, which older evaluations did not keep.
            ours[:, :, PREDICTED] = kept[:, :, PREDICTED]
            owners = np.searchsorted(firsts, some, "right") - 1 - offset
            for owner, start, size in zip(*np.unique(owners, True, return_counts=True), strict=True):
                part = slice(start, start + size)
                sums[owner] += [ErrorSums.of(each[part][counts[part]]) for each in (ours, naive)]
                if self._band:
                    low, actual, high = (kept[part][counts[part]][:, each] for each in (LOW, ACTUAL, HIGH))
                    held[owner] += np.sum((low <= actual) & (actual <= high))
        items = [
            {
                "series": self._name(start),
                "origins": stop - start,
                "metrics": ErrorSums(*pair[0]).metrics(),
                "baseline": ErrorSums(*pair[1]).metrics(),
                "coverage": inside / ErrorSums(*pair[0]).values if self._band else None,
            }
            for (start, stop), pair, inside in zip(spans, sums.tolist(), held.tolist(), strict=True)
        ]
        return {"items": items, "total": len(firsts)}
