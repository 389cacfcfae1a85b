"""How a table is read as time series."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from app.data.dataset import SECONDS_PER_DAY, Column, Dataset, date_label
from app.errors import Refusal
from app.learning.features.base import Cell
from app.learning.samples import Flags, Samples, Steps

_SECONDS_PER_MONTH = 365.2425 / 12 * SECONDS_PER_DAY


@dataclass(frozen=True)
class Timeline:
    """Stored in checkpoints: keep its fields. A window and a horizon count rows."""

    time: Cell | None
    """Without one, rows are in time order as they come."""
    series: tuple[str, ...]
    window: int
    horizon: int
    step: float = 1.0
    """The usual time between rows."""

    def __post_init__(self) -> None:
        if min(self.window, self.horizon) < 1:
            raise ValueError("a window and a horizon have a row at least")

    @property
    def past(self) -> range:
        return range(1 - self.window, 1)

    @property
    def future(self) -> range:
        return range(1, self.horizon + 1)

    @property
    def cells(self) -> list[Cell]:
        return [*filter(None, [self.time]), *(Cell(name, "category") for name in self.series)]

    def steps(self, dataset: Dataset) -> Steps:
        series = np.zeros(len(dataset), np.int64)
        for column in (dataset[name].categorical() for name in self.series):
            series = np.unique(series * (len(column.labels) + 1) + column.values + 1, return_inverse=True)[1]
        moments = times_of(dataset[self.time.column]) if self.time else np.arange(len(dataset), dtype=float)
        rows = np.lexsort((moments, series))
        rows = rows[~np.isnan(moments[rows])]
        series, moments = series[rows].astype(np.int32), moments[rows]
        if self.time is None:  # Counted back from each series' end, so that all have a latest period.
            moments = (np.arange(len(rows)) - np.searchsorted(series, series, "right")).astype(float)
        elif (repeats := (np.diff(series) == 0) & (np.diff(moments) == 0)).any():
            (moment,) = dataset[self.time.column].texts([rows[repeats.argmax()]])
            raise Refusal(
                f"Several rows of one series have `{self.time.column}` {moment}. Name the columns that tell "
                "them apart in `data.series`, or a finer `data.time`."
            )
        return Steps(rows, series, moments)

    def windows(self, dataset: Dataset, known: Flags | None = None, seen: Flags | None = None) -> Samples:
        """Every window, or those that lie in rows that may be `seen` and have a horizon of `known` rows."""
        steps = self.steps(dataset)
        fits = steps.covering(np.ones(len(dataset), bool) if seen is None else seen, self.past)
        if known is not None:
            fits &= steps.covering(known, self.future)
        return Samples(dataset, np.flatnonzero(fits), steps)

    def latest(self, dataset: Dataset) -> Samples:
        """The last window of each series, in the order that the rows first name them."""
        steps = self.steps(dataset)
        if self.time and len(steps.rows) < len(dataset):
            raise Refusal(f"Every row of a history needs a `{self.time.column}`.")
        starts, sizes = np.unique(steps.series, return_index=True, return_counts=True)[1:]
        if sizes.min() < self.window:
            name = self.name_of(dataset, steps.rows[starts[sizes.argmin()]])
            which = f" of the series {', '.join(f'`{value}`' for value in name.values())}" if name else ""
            raise Refusal(
                f"A forecast needs {self.window:,} rows of history, but it has {sizes.min():,}{which}."
            )
        return Samples(
            dataset, (starts + sizes - 1)[np.minimum.reduceat(steps.rows, starts).argsort()], steps
        )

    def name_of(self, dataset: Dataset, row: int) -> dict[str, str]:
        return {name: dataset[name].texts([row])[0] for name in self.series}

    def labels(self, samples: Samples) -> Iterator[dict[str, Any]]:
        """For each window, its series and the times of its forecast."""
        for row in samples.rows.tolist():
            label: dict[str, Any] = {"series": self.name_of(samples.dataset, row)} if self.series else {}
            if self.time:
                label["times"] = self._after(float(samples.dataset[self.time.column].values[row]))
            yield label

    def _after(self, moment: float) -> list[Any]:
        later = [moment + self.step * ahead for ahead in self.future]
        if self.time is None or self.time.type != "date":
            return later
        months = round(self.step / _SECONDS_PER_MONTH)
        if months and abs(self.step - months * _SECONDS_PER_MONTH) < 1.5 * SECONDS_PER_DAY:
            later = [_months_later(moment, months * ahead) for ahead in self.future]
        try:
            return [date_label(each) for each in later]
        except OverflowError as error:
            raise Refusal("The forecast would reach past the year 9999.") from error

    def fitted(self, steps: Steps) -> tuple[Self, list[str]]:
        """With its usual step, and a warning if some are much longer."""
        between = np.diff(steps.moments)[np.diff(steps.series) == 0]
        if self.time is None or not len(between):
            return self, []
        step = float(np.median(between))
        longer = int((between > 1.5 * step).sum())
        warning = (
            f"`{self.time.column}` skips ahead in {longer:,} places. A window and a horizon count rows, "
            "so they span more time there."
        )
        return replace(self, step=step), [warning] * bool(longer)


def times_of(column: Column) -> np.typing.NDArray[np.float64]:
    if column.type not in ("date", "number"):
        raise Refusal(f"A time is a date or a number, but the type of `{column.name}` is {column.type}.")
    return column.values


def _months_later(moment: float, months: int) -> float:
    """The same day of the month, or its last day if that is where `moment` is."""
    month = np.datetime64(int(moment), "s").astype("datetime64[M]")
    start, end, new_start, new_end = (
        (month + np.array([0, 1, months, months + 1])).astype("datetime64[s]").astype(np.int64).tolist()
    )
    last_day = new_end - SECONDS_PER_DAY + moment % SECONDS_PER_DAY
    return float(last_day if end - moment <= SECONDS_PER_DAY else min(new_start + moment - start, last_day))
