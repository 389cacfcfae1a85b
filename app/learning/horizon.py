"""Finds the times that a forecast is for, and the rows that asked for them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.data.dataset import SECONDS_PER_DAY, Column, Dataset, Rows
from app.data.zones import Seconds, is_fixed, offsets_in
from app.errors import Refusal, listing
from app.learning.calendars import Calendar
from app.learning.samples import NO_ROW, Flags, Samples
from app.learning.timeline import Timeline

_COMPARED_STEPS = 64


@dataclass(frozen=True)
class Horizon:
    """Holds the steps that are forecast. Each array is by window, then by step ahead."""

    rows: Rows
    """Holds the row that has the step's time, or NO_ROW."""
    times: Seconds
    offsets: Seconds


def labels(timeline: Timeline, samples: Samples) -> Iterator[dict[str, Any]]:
    """Yields for each window its series and the times of its forecast."""
    times = _written_times(timeline, samples) if timeline.time and len(samples) else None
    for place, row in enumerate(samples.rows.tolist()):
        label: dict[str, Any] = {"series": timeline.name_of(samples.dataset, row)} if timeline.series else {}
        yield label | ({"times": times[place]} if times else {})


def asking_rows(timeline: Timeline, samples: Samples) -> Rows:
    """Returns by window and step the row after the history that the forecast is for, or NO_ROW."""
    rows = horizon_of(timeline, samples).rows
    return np.where(ends_history(timeline, samples)[:, np.newaxis], rows, NO_ROW)


def history_warnings(timeline: Timeline, samples: Samples) -> list[str]:
    """Returns what the forecasts from the ends of the histories leave out."""
    dataset, steps = samples.dataset, samples.steps
    assert steps is not None
    starts, sizes = timeline.histories(dataset, steps)
    latest = samples[ends_history(timeline, samples)]
    if not len(latest):  # These windows are scored, and their pool tells what it leaves out.
        return []
    warnings = []
    if len(short := np.sort(steps.rows[starts[sizes < timeline.needed_rows]])):
        rows = "no rows" if timeline.is_padded else f"fewer than {timeline.window:,} rows"
        warnings.append(f"Series with {rows} of history get no forecast: {timeline.listed(dataset, short)}.")
    if len(padded := np.sort(latest.rows[latest.depths() < timeline.window])):
        which = f": {timeline.listed(dataset, padded)}" if timeline.series else ""
        warnings.append(
            f"A history of fewer than {timeline.window:,} rows is padded, so its forecast is less "
            f"sure{which}."
        )
    asked = np.searchsorted(steps.series, steps.series[latest.picks], "right") - latest.picks - 1
    if (unanswered := asked - (asking_rows(timeline, latest) != NO_ROW).sum(axis=1)).any():
        which = f" of {timeline.listed(dataset, latest.rows[unanswered > 0])}" if timeline.series else ""
        warnings.append(
            f"Rows with no {listing(timeline.targets)} lie beyond the model's horizon of "
            f"{timeline.horizon:,} and get no forecast: {unanswered.sum():,}{which}. "
            "Train with a longer `data.horizon`."
        )
    return warnings + _gap_warnings(timeline, latest)


def _gap_warnings(timeline: Timeline, latest: Samples) -> list[str]:
    if not (timeline.fills_gaps and timeline.time):
        return []
    skipped = np.append(0, np.cumsum(timeline.on_calendar(latest.dataset).rows == NO_ROW))
    stops = latest.picks + 1
    skips = skipped[stops] > skipped[stops - np.minimum(latest.depths(), timeline.window)]
    if not len(rows := np.sort(latest.rows[skips])):
        return []
    which = f": {timeline.listed(latest.dataset, rows)}" if timeline.series else ""
    return [f"The history skips some times in `{timeline.time.column}`, which count as missing{which}."]


def skip_warnings(timeline: Timeline, dataset: Dataset) -> list[str]:
    """Returns what to know of the times that a job's dataset skips."""
    if timeline.time is None or timeline.max_delay <= timeline.step / 2:
        return []
    is_gap = timeline.on_calendar(dataset).rows == NO_ROW
    if skips := np.count_nonzero(is_gap[1:] & ~is_gap[:-1]):
        places = f"{skips:,} {'place' if skips == 1 else 'places'}"
        return [f"`{timeline.time.column}` skips ahead in {places}. Those times count as missing values."]
    return [
        f"`{timeline.time.column}` skips ahead unevenly. A window and a horizon count rows, so they span "
        "more time there."
    ]


def times_at(timeline: Timeline, samples: Samples) -> Column:
    """Returns the time of each sample's last step. A gap has the zone of the row before it."""
    steps, latest = samples.steps, samples.picks.copy()
    assert steps is not None
    gaps = own = np.flatnonzero(samples.rows == NO_ROW)
    while len(own):
        latest[own] -= 1
        own = own[steps.rows[latest[own]] == NO_ROW]
    times = timeline.times(samples.dataset, steps.rows[latest])
    values = times.values.copy()
    values[gaps] = steps.wall[samples.picks[gaps]]
    return replace(times, values=values)


def ends_history(timeline: Timeline, samples: Samples) -> Flags:
    assert samples.steps is not None
    starts, sizes = timeline.histories(samples.dataset, samples.steps)
    return np.isin(samples.picks, (starts + sizes - 1)[sizes > 0])


def _written_times(timeline: Timeline, samples: Samples) -> list[list[Any]]:
    horizon = horizon_of(timeline, samples)
    if not timeline.is_dated:
        return list(horizon.times.tolist())
    column = Column("", "date", horizon.times.ravel(), offsets=horizon.offsets.ravel())
    try:
        texts = column.texts(range(horizon.times.size))
    except OverflowError as error:
        raise Refusal("The forecast would reach past the year 9999.") from error
    if timeline.step < SECONDS_PER_DAY:  # Midnight is written like the other hours.
        texts = [text if "T" in text else f"{text}T00:00:00" for text in texts]
    return [texts[start : start + timeline.horizon] for start in range(0, len(texts), timeline.horizon)]


def horizon_of(timeline: Timeline, samples: Samples) -> Horizon:
    shape = (len(samples), timeline.horizon)
    whole = Horizon(samples.around(timeline.future), np.zeros(shape), np.zeros(shape))
    if timeline.time is None:
        return whole
    calendars = timeline.calendars or (Calendar(timeline.step),)
    choices = _choices(timeline, samples)
    counts = (whole.rows != NO_ROW).sum(axis=1)
    for choice in np.unique(choices).tolist():
        own = np.flatnonzero(choices == choice)
        # The calendar comes first. Where it misses rows, they may skip as far as training's did.
        for max_delay in (0.0, timeline.max_delay):
            part = _walk(timeline, calendars[choice], samples[own], max_delay)
            whole.rows[own], whole.times[own], whole.offsets[own] = part.rows, part.times, part.offsets
            if not len(own := own[(part.rows != NO_ROW).sum(axis=1) < counts[own]]):
                break
    return whole


def _walk(timeline: Timeline, calendar: Calendar, samples: Samples, max_delay: float) -> Horizon:
    """Returns the steps ahead: each is the next row if that is observed or on time, or else the time due."""
    dataset, windows = samples.dataset, np.arange(len(samples))
    last = timeline.times(dataset, samples.rows)
    coming = samples.around(timeline.future)
    if not timeline.targets:
        coming[:] = NO_ROW
    places = samples.places(timeline.future).ravel()
    ahead = replace(samples, picks=places.clip(min=0))
    given, is_gap = times_at(timeline, ahead), (places != NO_ROW) & (ahead.rows == NO_ROW)
    is_observed = timeline.is_observed(dataset, coming.ravel())
    origin, offsets, since = last.values, _offsets(last), np.zeros(len(samples), np.int64)
    wall, taken, walked = origin, windows * timeline.horizon, []
    given_offsets = _offsets(given)
    tolerance = calendar.tolerance if last.type == "date" else timeline.step / 2
    for _ in timeline.future:
        since += 1
        if last.type == "date":
            # Months count from the last row, or else a short one would move the day for good.
            is_stepwise = calendar.rule or calendar.counts_elapsed_time
            due = calendar.after(wall) if is_stepwise else calendar.after(origin, since)
            due, due_offsets = _in_zone(calendar, last.spelling.zone, due, offsets)
        else:
            due, due_offsets = origin + since * timeline.step, offsets
        rows = coming.ravel()[taken]
        delay = given.values[taken] - due - np.nan_to_num(given_offsets[taken] - due_offsets)
        is_given = is_gap[taken] | ((rows != NO_ROW) & (is_observed[taken] | (delay < max_delay + tolerance)))
        wall = np.where(is_given, given.values[taken], due)
        offsets = np.where(is_given, given_offsets[taken], due_offsets)
        origin, since = np.where(is_given, wall, origin), np.where(is_given, 0, since)
        taken = taken + is_given
        walked.append((np.where(is_given, rows, NO_ROW), wall, offsets))
    return Horizon(*(np.stack(each, axis=1) for each in zip(*walked, strict=True)))


def _in_zone(calendar: Calendar, zone: str | None, due: Seconds, offsets: Seconds) -> tuple[Seconds, Seconds]:
    """Returns the times and their offsets once any change of clocks on the way is allowed for."""
    if zone is None or is_fixed(zone) or np.isnan(offsets).all():
        return due, offsets
    new = offsets_in(zone, due - offsets)
    if not calendar.counts_elapsed_time:
        new = offsets_in(zone, due - new)
    new = np.where(np.isnan(new), offsets, new)
    return (due + np.nan_to_num(new - offsets) if calendar.counts_elapsed_time else due), new


def _choices(timeline: Timeline, samples: Samples) -> Rows:
    """Returns for each window the calendar that its latest rows keep best."""
    if len(timeline.calendars) < 2:
        return np.zeros(len(samples), np.int64)
    rows = samples.around(range(-_COMPARED_STEPS, 1))
    windows, places = np.nonzero((rows[:, :-1] != NO_ROW) & (rows[:, 1:] != NO_ROW))
    if not len(windows):
        return np.zeros(len(samples), np.int64)
    before, after = (timeline.times(samples.dataset, rows[windows, places + ahead]) for ahead in (0, 1))
    elapsed = after.instants - before.instants
    misses = [
        np.bincount(windows[each.is_off(before.values, after.values, elapsed)], minlength=len(samples))
        for each in timeline.calendars
    ]
    return np.asarray(np.argmin(misses, axis=0))


def _offsets(column: Column) -> Seconds:
    return np.full(len(column.values), np.nan) if column.offsets is None else column.offsets
