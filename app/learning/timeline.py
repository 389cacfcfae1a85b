"""Describes how a table is read as time series."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.data.dataset import Column, Dataset, Rows
from app.data.date_parts import PartColumn, joined_date
from app.data.zones import Seconds
from app.errors import Refusal, listing
from app.learning.calendar_choice import fit_calendars
from app.learning.calendars import Calendar
from app.learning.features.base import CellSpec
from app.learning.ordering import in_order, repeats, unfolded, without_copies
from app.learning.samples import Flags, Samples, TimeSteps
from app.learning.time_of_day import TimeOfDay

MAX_SERIES_NAMED = 1000
_MAX_SEASONS_READ = 8
_MAX_GAPS_PER_WINDOW = 0.5


@dataclass(frozen=True)
class Timeline:
    """Reads a table as series, whose window and horizon count rows. Checkpoints store its fields."""

    time: CellSpec | None
    """Describes the time column. Without one, rows are in time order as they come."""
    series: tuple[str, ...]
    window: int
    horizon: int
    step: float = 1.0
    """Gives the usual time between rows."""
    time_of_day: tuple[TimeOfDay, ...] = ()
    """Lists the columns that are added to the date."""
    targets: tuple[str, ...] = ()
    """Names the targets. Rows that end a series without them are forecast. Release 0.1.0 stored none."""
    calendars: tuple[Calendar, ...] = ()
    """Lists the calendars that the series keep, the commonest first. With none, times are `step` apart."""
    max_delay: float = 0.0
    """Gives the most by which a row of training came later than it was due."""
    date_parts: tuple[PartColumn, ...] = ()
    """Lists the date's columns, where it is kept as numbers. `time` is the first."""
    seasons: tuple[int, ...] = (1,)
    """Holds the rows in a season, and then in any longer one, such as the week of hourly rows."""
    min_history: int | None = None
    """Gives the fewest rows that a padded window has in training and scoring. Older ones are unpadded."""
    known: tuple[str, ...] = ()
    """Names the columns whose values the rows to forecast give."""
    often_blank: tuple[str, ...] = ()
    """Names those of them that had missing values in training, which a row to forecast may then have too."""
    counts_own_steps: bool = False
    """Tells whether the time is each series' own count, so that equal times are not the same moment."""
    fills_gaps: bool = False
    """Tells whether training's windows kept in step with a season, so that a history's must too."""

    def __post_init__(self) -> None:
        if min(self.window, self.horizon, min(self.seasons, default=0), self.scored_rows) < 1:
            raise ValueError("a window, a horizon and a season have a row at least")

    @property
    def season(self) -> int:
        return self.seasons[0]

    @property
    def sees_season(self) -> bool:
        """Returns whether the series have a season, and the window holds a whole one."""
        return 1 < self.season <= self.window

    @property
    def recent_rows(self) -> int:
        """Returns how many of a window's latest rows give its level: about a quarter, in whole seasons."""
        season = self.season if self.sees_season else 1
        return max(1, self.window // 4 // season) * season

    @property
    def is_padded(self) -> bool:
        return self.min_history is not None

    @property
    def needed_rows(self) -> int:
        """Returns the fewest rows of history that get a forecast."""
        return 1 if self.is_padded else self.window

    @property
    def scored_rows(self) -> int:
        """Returns the fewest rows of history that a window has in training and scoring."""
        return self.window if self.min_history is None else self.min_history

    @property
    def scored_history(self) -> str:
        """Returns `scored_rows` in words, for a message."""
        return f"{self.scored_rows:,} {'row' if self.scored_rows == 1 else 'rows'} of history"

    def same_phase(self, season: int | None = None, steps: int | None = None) -> Rows:
        """Returns for each step ahead the window's places at that point of a season, the latest first."""
        season = season or (self.season if self.sees_season else 1)
        latest = self.window - season + np.arange(steps or self.horizon) % season
        return latest[:, np.newaxis] - season * np.arange(min(self.window // season, _MAX_SEASONS_READ))

    @property
    def past(self) -> range:
        return range(1 - self.window, 1)

    @property
    def future(self) -> range:
        return range(1, self.horizon + 1)

    @property
    def is_dated(self) -> bool:
        return bool(self.date_parts) or (self.time is not None and self.time.type == "date")

    @property
    def time_cells(self) -> list[CellSpec]:
        finer = (CellSpec(part.column, part.type) for part in self.date_parts[1:])
        return [*filter(None, [self.time]), *finer, *(each.cell for each in self.time_of_day)]

    @property
    def cells(self) -> list[CellSpec]:
        return [*self.time_cells, *(CellSpec(name, "category") for name in self.series)]

    def times(self, dataset: Dataset, rows: Rows) -> Column:
        """Returns the whole time of each of these rows."""
        assert self.time is not None
        parts = self.date_parts
        column = joined_date(parts, dataset, rows) if parts else dataset[self.time.column].take(rows)
        times_of(column)
        values = column.values + sum(each.seconds(dataset, rows) for each in self.time_of_day)
        # The timelines of 0.1.0 knew no zones.
        return replace(column, values=values, offsets=column.offsets if self.targets else None)

    def series_of(self, dataset: Dataset) -> Rows:
        """Returns a number for each row's series."""
        series = np.zeros(len(dataset), np.int64)
        for column in (dataset[name].categorical() for name in self.series):
            series = np.unique(series * (len(column.labels) + 1) + column.values + 1, return_inverse=True)[1]
        return series

    def ordered(self, dataset: Dataset) -> TimeSteps:
        """Returns the steps, even if rows that differ share a time."""
        rows, series = dataset.rows(), self.series_of(dataset).astype(np.int32)
        if self.time is None:  # Counted back from each series' end, so that all have a latest period.
            steps = in_order(TimeSteps(rows, series, rows.astype(float), rows.astype(float)))
            ends = np.searchsorted(steps.series, steps.series, "right")
            return replace(steps, moments=(rows - ends).astype(float))
        times = self.times(dataset, rows)
        timed = TimeSteps(rows, series, times.instants, times.values).take(rows[times.present()])
        steps = without_copies(in_order(timed), dataset)
        return unfolded(steps) if times.type == "date" and times.offsets is None else steps

    def steps(self, dataset: Dataset) -> TimeSteps:
        steps = self.ordered(dataset)
        if self.time and len(repeated := repeats(steps)):
            (moment,) = self.times(dataset, steps.rows[repeated[:1]]).texts([0])
            raise Refusal(
                f"Several rows of one series have `{self.time.column}` {moment}. Name the columns that tell "
                "them apart in `data.series`, or a finer `data.time`."
            )
        return steps

    def is_observed(self, dataset: Dataset, rows: Rows) -> Flags:
        """Returns for each row whether it has a value for some target."""
        flags = [dataset[name].present(rows) for name in self.targets if name in dataset.names]
        return np.asarray(np.any(flags, axis=0)) if flags else np.ones(len(rows), bool)

    def histories(self, dataset: Dataset, steps: TimeSteps) -> tuple[Rows, Rows]:
        """Returns each series' first place, and how many rows it has up to its last observed one."""
        starts = np.flatnonzero(np.diff(steps.series, prepend=-1))
        stops = np.where(self.is_observed(dataset, steps.rows), np.arange(len(steps.rows)) + 1, 0)
        return starts, np.maximum(np.maximum.reduceat(stops, starts) - starts, 0)

    def windows(self, dataset: Dataset, known: Flags | None = None, seen: Flags | None = None) -> Samples:
        """Returns every window, or those within the `seen` rows that have a horizon of `known` rows."""
        steps = self.steps(dataset)
        unseen = np.cumsum(np.zeros(len(steps.rows), bool) if seen is None else ~seen[steps.rows])
        places = np.arange(len(steps.rows))
        depths = np.minimum(Samples(dataset, places, steps).depths(), self.window)
        fits = (depths >= self.scored_rows) & (unseen == np.append(0, unseen)[places + 1 - depths])
        if known is not None:
            fits &= steps.covering(known, self.future)
        else:
            starts, sizes = self.histories(dataset, steps)
            fits &= places < np.repeat(starts + sizes, np.diff(starts, append=len(fits)))
            fits[(starts + sizes - 1)[sizes >= self.needed_rows]] = True
        return Samples(dataset, np.flatnonzero(fits), steps)

    def latest(self, dataset: Dataset) -> Samples:
        """Returns the last window of each series that has one, in the order that the rows first name them."""
        for cell in self.time_cells:
            if dataset[cell.column].missing_count:
                raise Refusal(f"Every row of a history needs a `{cell.column}`.")
        steps = self.steps(dataset)
        starts, sizes = self.histories(dataset, steps)
        if (longest := sizes.max(initial=0)) < self.needed_rows:
            if self.is_padded:
                raise Refusal(f"A forecast needs a history, but no row has {listing(self.targets)}.")
            named = steps.rows[starts[sizes == longest][:1]] if self.series else steps.rows[:0]
            which = f" of the series {self.listed(dataset, named)}" if len(named) else ""
            raise Refusal(f"A forecast needs {self.window:,} rows of history, but it has {longest:,}{which}.")
        order = np.minimum.reduceat(steps.rows, starts).argsort()
        return Samples(dataset, (starts + sizes - 1)[order][sizes[order] >= self.needed_rows], steps)

    def periods(self, samples: Samples) -> tuple[Seconds, Seconds]:
        """Returns the first and the last moment that each sample forecasts, for a split by time."""
        steps = samples.steps
        assert steps is not None
        first, last = steps.moments[samples.picks + 1], steps.moments[samples.picks + self.horizon]
        if not self.counts_own_steps:
            return first, last
        # Counted back from each series' end, so that all have a latest period.
        owners = steps.series[samples.picks]
        ends = np.full(owners.max(initial=0) + 1, -np.inf)
        np.maximum.at(ends, owners, last)
        return first - ends[owners], last - ends[owners]

    def name_of(self, dataset: Dataset, row: int) -> dict[str, str]:
        return {name: dataset[name].texts([row])[0] for name in self.series}

    def listed(self, dataset: Dataset, rows: Rows) -> str:
        """Returns the names of these rows' series, for a message."""
        names = (" / ".join(self.name_of(dataset, row).values()) for row in rows[:MAX_SERIES_NAMED].tolist())
        more = f" and {len(rows) - MAX_SERIES_NAMED:,} more" if len(rows) > MAX_SERIES_NAMED else ""
        return ", ".join(f"`{name}`" if name else "the one with no name" for name in names) + more

    def fitted(self, steps: TimeSteps) -> tuple[Self, list[str]]:
        """Returns the timeline with its step and calendars, and a warning if due rows are missing."""
        follows = np.diff(steps.series) == 0
        if self.time is None or not follows.any():
            return self, []
        between = np.diff(steps.moments)[follows]
        step = float(np.median(between))
        calendars: tuple[Calendar, ...] = ()
        delays = between - step
        if self.is_dated:
            calendars, delays = fit_calendars(steps, step)
        skips = int((delays > step / 2).sum())
        warning = (
            f"`{self.time.column}` skips ahead in {skips:,} places. A window and a horizon count rows, "
            "so they span more time there."
        )
        fills_gaps = self.sees_season and skips * self.window <= _MAX_GAPS_PER_WINDOW * len(delays)
        max_delay = max(0.0, float(delays.max()))
        fitted = replace(self, step=step, calendars=calendars, max_delay=max_delay, fills_gaps=fills_gaps)
        return fitted, [warning] if skips else []


def times_of(column: Column) -> Seconds:
    if column.type not in ("date", "number"):
        raise Refusal(f"A time is a date or a number, but the type of `{column.name}` is {column.type}.")
    return column.instants
