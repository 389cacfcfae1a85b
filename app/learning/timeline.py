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
from app.learning.forecasts.gaps import is_regular, with_gaps
from app.learning.order_cache import kept_order
from app.learning.ordering import in_order, repeats, unfolded, without_copies
from app.learning.samples import NO_ROW, Flags, Samples, TimeSteps
from app.learning.time_of_day import TimeOfDay

MAX_SERIES_NAMED = 1000
_MAX_SEASONS_READ = 8
_MIN_SHARE_IN_RUNS = 0.25


@dataclass(frozen=True)
class Timeline:
    """Reads a table as series, whose window and horizon count steps. Checkpoints store its fields."""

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
    """Tells whether a time that a series skips is a step with no value. Otherwise each step is a row."""
    masks_blanks: bool = False
    """Tells whether a horizon that lacks some values is learnt from and scored on the others."""
    shortened_share: float = 0.0
    """Gives the share of training's windows whose history is cut to `short_rows` or fewer."""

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
    def short_rows(self) -> int:
        """Returns below how many rows a history is short. Part of a season does not show a series' level."""
        return max(self.scored_rows, self.season if self.sees_season else 1)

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
        key = (self.time, self.series, self.time_of_day, self.date_parts, bool(self.targets))
        return kept_order(dataset, key, lambda: self._ordered(dataset))

    def _ordered(self, dataset: Dataset) -> TimeSteps:
        rows, series = dataset.rows(), self.series_of(dataset).astype(np.int32)
        if self.time is None:  # Counted back from each series' end, so that all have a latest period.
            steps = in_order(TimeSteps(rows, series, rows.astype(float), rows.astype(float)))
            ends = np.searchsorted(steps.series, steps.series, "right")
            return replace(steps, moments=(rows - ends).astype(float))
        times = self.times(dataset, rows)
        timed = TimeSteps(rows, series, times.instants, times.values).take(rows[times.present()])
        steps = without_copies(in_order(timed), dataset)
        return unfolded(steps) if times.type == "date" and times.offsets is None else steps

    def on_calendar(self, dataset: Dataset) -> TimeSteps:
        """Returns the `ordered` steps with a gap for each time that a history skips."""
        steps = self.ordered(dataset)
        if not (self.fills_gaps and len(steps.rows)):
            return steps
        pairs = np.flatnonzero(self.is_followed(dataset, steps))
        # No window, horizon or baseline reaches over a longer gap, so its length changes nothing.
        max_gap = self.horizon + max(self.window, 2 * self.season)
        return with_gaps(steps, pairs, self.calendars, self.step, max_gap)

    def steps(self, dataset: Dataset) -> TimeSteps:
        """Returns the steps that windows count. A row that says nothing but its time is a gap too."""
        steps = self.on_calendar(dataset)
        if self.time and len(repeated := repeats(steps)):
            (moment,) = self.times(dataset, steps.rows[repeated[:1]]).texts([0])
            raise Refusal(
                f"Several rows of one series have `{self.time.column}` {moment}. Name the columns that tell "
                "them apart in `data.series`, or a finer `data.time`."
            )
        if not (self.fills_gaps and len(steps.rows)):
            return steps
        is_blank = self.is_followed(dataset, steps) & (np.diff(steps.series, prepend=-1) == 0)
        is_blank &= ~self.is_observed(dataset, steps.rows)
        placing = {cell.column for cell in self.cells}
        for column in (each for each in dataset.columns if each.name not in placing):
            is_blank[is_blank] = ~column.present(steps.rows[is_blank])
        return replace(steps, rows=np.where(is_blank, NO_ROW, steps.rows))

    def is_observed(self, dataset: Dataset, rows: Rows) -> Flags:
        """Returns for each row whether it has a value for some target."""
        flags = [dataset[name].present(rows) for name in self.targets if name in dataset.names]
        return np.asarray((np.any(flags, axis=0) if flags else True) & (rows != NO_ROW))

    def histories(self, dataset: Dataset, steps: TimeSteps) -> tuple[Rows, Rows]:
        """Returns each series' first place, and how many steps it has up to its last observed one."""
        starts = np.flatnonzero(np.diff(steps.series, prepend=-1))
        stops = np.where(self.is_observed(dataset, steps.rows), np.arange(len(steps.rows)) + 1, 0)
        return starts, np.maximum(np.maximum.reduceat(stops, starts) - starts, 0)

    def is_followed(self, dataset: Dataset, steps: TimeSteps, ahead: int = 1) -> Flags:
        """Returns for each step whether its series' history goes on for at least so many more."""
        starts, sizes = self.histories(dataset, steps)
        places = np.arange(len(steps.rows))
        return places + ahead < np.repeat(starts + sizes, np.diff(starts, append=len(places)))

    def windows(self, dataset: Dataset) -> Samples:
        """Returns every window that gets a forecast."""
        steps = self.steps(dataset)
        starts, sizes = self.histories(dataset, steps)
        fits = self._has_history(dataset, steps, None) & self.is_followed(dataset, steps, 0)
        fits[(starts + sizes - 1)[sizes >= self.needed_rows]] = True
        return Samples(dataset, np.flatnonzero(fits), steps)

    def scored_windows(
        self, dataset: Dataset, labelled: Flags, within: Flags, *, looks_back: bool
    ) -> Samples:
        """Returns the windows whose horizon is labelled and `within` some rows.

        Unless it `looks_back` further, a window is within them too.
        """
        steps = self.steps(dataset)
        fits = self._has_history(dataset, steps, None if looks_back else within)
        if self.masks_blanks and len(fits):
            # A forecast is made when a value comes in. A gap has no row to name a window by, either.
            fits &= self.is_observed(dataset, steps.rows) & self.is_followed(dataset, steps, self.horizon)
            fits &= steps.covering(within, self.future) & ~steps.covering(~labelled, self.future)
        else:
            fits &= steps.covering(within & labelled, self.future)
        return Samples(dataset, np.flatnonzero(fits), steps)

    def _has_history(self, dataset: Dataset, steps: TimeSteps, seen: Flags | None) -> Flags:
        """Returns for each step whether it is a row that ends a long enough window, all of it `seen`."""
        is_row, places = steps.rows != NO_ROW, np.arange(len(steps.rows))
        unseen = np.cumsum(np.zeros(len(places), bool) if seen is None else ~seen[steps.rows] & is_row)
        depths = np.minimum(Samples(dataset, places, steps).depths(), self.window)
        is_seen = unseen == np.append(0, unseen)[places + 1 - depths]
        return np.asarray(is_row & (depths >= self.scored_rows) & is_seen)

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
        order = np.minimum.reduceat(
            np.where(steps.rows == NO_ROW, len(dataset), steps.rows), starts
        ).argsort()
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

    def fitted(self, dataset: Dataset) -> Self:
        """Returns the timeline with its step and calendars, and with how it takes missing values."""
        steps = self.ordered(dataset)
        follows = np.diff(steps.series) == 0
        if not follows.any() or len(repeats(steps)):  # Repeated times are refused later.
            return self
        # A target that is seldom measured twice in a row is learnt from the rows before it instead.
        is_observed = self.is_observed(dataset, steps.rows)
        runs = (follows & is_observed[:-1] & is_observed[1:]).sum()
        masks_blanks = bool(runs >= _MIN_SHARE_IN_RUNS * is_observed.sum())
        if self.time is None:
            return replace(self, masks_blanks=masks_blanks)
        between = np.diff(steps.moments)[follows]
        step = float(np.median(between))
        calendars, delays = fit_calendars(steps, step) if self.is_dated else ((), between - step)
        return replace(
            self,
            step=step,
            calendars=calendars,
            max_delay=max(0.0, float(delays.max())),
            fills_gaps=masks_blanks and is_regular(delays, step),
            masks_blanks=masks_blanks,
        )


def times_of(column: Column) -> Seconds:
    if column.type not in ("date", "number"):
        raise Refusal(f"A time is a date or a number, but the type of `{column.name}` is {column.type}.")
    return column.instants
