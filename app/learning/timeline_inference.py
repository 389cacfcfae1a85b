"""Infers the timeline of a job's forecast from what the job asks for."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from app.data.dataset import SECONDS_PER_DAY, Column, Dataset, Rows
from app.data.date_parts import dates_in_parts, holds_years, parts_from
from app.data.fingerprints import cell_keys, combine_keys, distinct
from app.data.trends import counts_time, is_unix_time
from app.data.words import CYCLE_WORDS, LIFE_WORDS, SLOT_WORDS, TIME_WORDS, name_words, names_a_code
from app.errors import Refusal, listing
from app.learning.features.base import CellSpec
from app.learning.forecasts.layout import FUTURE, fixed_columns, has_future
from app.learning.forecasts.seasons import find_seasons
from app.learning.ordering import repeats
from app.learning.samples import TimeSteps
from app.learning.spec import JobData, listed
from app.learning.task_inference import columns_of
from app.learning.tasks import Task
from app.learning.time_of_day_inference import is_clock, times_of_day
from app.learning.timeline import Timeline, times_of
from engine.document.signature import ModelSignature

WINDOW_PER_HORIZON = 4
MIN_DEFAULT_WINDOW = 12
_MIN_LONG_WINDOW, _MAX_LONG_WINDOW = 24, 512
_SEASONS_PER_LONG_WINDOW = 14
_SHORTENED_SHARE = 0.1
_RARELY = 0.01
_MAX_SHARE_ENDING_EARLY = 0.1
_MAX_SERIES_COLUMNS = 8
_MIN_SERIES_ROWS = 3
_MAX_UNTIMED_SHARE = 0.05


def timeline_of(
    dataset: Dataset,
    spec: JobData,
    signature: ModelSignature,
    tasks: set[type[Task]],
    earlier: Timeline | None = None,
) -> Timeline | None:
    """Returns a forecast's timeline. The `earlier` one is that of the checkpoint that the job starts from."""
    if not any(task.is_timed for task in tasks):
        if given := [key for key in ("window", "horizon", "series", "season", "known") if getattr(spec, key)]:
            names = listing(sorted(task.task for task in tasks))
            raise Refusal(f"{listing(given)} is for forecasting, but the task is {names}.")
        return None
    if len(tasks) > 1 or spec.group is not None:
        raise Refusal(
            "A forecast holds out the latest period: every head forecasts, and there is no `group`."
        )
    timeline = with_known(dataset, order_of(dataset, spec).fitted(dataset), spec)
    # Weights know the seasons that they were trained with.
    is_kept = earlier and earlier.is_padded and spec.season in (None, earlier.season)
    seasons = earlier.seasons if earlier and is_kept else find_seasons(dataset, timeline, spec.season)
    timeline = replace(timeline, seasons=seasons, counts_own_steps=_counts_own_steps(dataset, timeline))
    if spec.window and spec.window > (
        longest := _lengths(dataset, replace(timeline, window=spec.window)).max()
    ):
        raise Refusal(
            f"No series has {spec.window:,} rows of history. Lower `data.window` to {longest:,} or less."
        )
    reads_future = has_future(signature)
    histories = (shape for name, shape in signature.inputs.items() if not (reads_future and name == FUTURE))
    given_window = spec.window or next((shape[0] for shape in histories if shape and len(shape) == 2), 0)
    inherited = earlier.window if earlier and earlier.horizon == timeline.horizon else 0
    window = given_window or inherited or default_window(dataset, timeline, is_long=reads_future)
    room = (series_length(dataset, timeline) - timeline.horizon) // 4
    min_history = max(1, min(math.ceil(window / 4), room))
    # Only among several series is a new one to be expected.
    share = _SHORTENED_SHARE if reads_future and timeline.series else 0.0
    return replace(timeline, window=window, min_history=min_history, shortened_share=share)


def with_known(dataset: Dataset, timeline: Timeline, spec: JobData) -> Timeline:
    """Returns the timeline with the columns that are known ahead. A time or a fixed column is so anyway."""
    columns, placing = columns_of(dataset, spec.known), {cell.column for cell in timeline.cells}
    for column in columns:
        if column.name in (*timeline.targets, *spec.exclude):
            what = "the target" if column.name in timeline.targets else "in `data.exclude`"
            raise Refusal(f"`{column.name}` is {what}, so it cannot be in `data.known` too.")
        if column.type not in ("number", "category") and column.name not in placing:
            raise Refusal(
                f"A column that is known ahead has numbers or categories, but the type of `{column.name}` "
                f"is {column.type}."
            )
    if not columns:
        return timeline
    anyway = fixed_columns(dataset, timeline) | placing
    known = [each for each in columns if each.name not in anyway]
    observed = np.flatnonzero(timeline.is_observed(dataset, dataset.rows()))
    blank = (each.name for each in known if np.sum(~each.present(observed)) > _RARELY * len(observed))
    return replace(timeline, known=tuple(each.name for each in known), often_blank=tuple(blank))


def order_of(dataset: Dataset, spec: JobData) -> Timeline:
    """Returns as much of the timeline as orders the rows. It has no window and no season yet."""
    series = tuple(column.name for column in columns_of(dataset, spec.series))
    task_specs = spec.targets.values() if spec.targets else [spec]
    targets = tuple(name for task_spec in task_specs for name in listed(task_spec.target))
    timeline = Timeline(_time(dataset, spec.time), series, 1, spec.horizon or 1, targets=targets)
    others = [each for each in dataset.columns if each.name not in (*series, *targets)]
    if timeline.time:
        parts = parts_from(timeline.time.column, others)
        return _with_time_of_day(dataset, replace(timeline, date_parts=parts))
    others = [each for each in others if each.name not in spec.exclude and _may_be_time(each)]
    timed = (_with_time_of_day(dataset, each) for each in _numbered(dataset, timeline, others))
    if found := next((each for each in timed if _orders_rows(dataset, each)), None):
        return found
    for column in others:
        if holds_years(column) and _runs_backwards(column, timeline.ordered(dataset)):
            raise Refusal(
                f"`{column.name}` falls from row to row, so the newest rows seem to come first, but no "
                "column orders those of one year. Sort the file from old to new, or add a date column."
            )
    return timeline


def series_length(dataset: Dataset, timeline: Timeline) -> int:
    """Returns the length of the series that the median row is in."""
    return int(np.median(_lengths(dataset, replace(timeline, window=_MAX_LONG_WINDOW))))


def _lengths(dataset: Dataset, timeline: Timeline) -> Rows:
    """Returns for each row, and each time that is skipped, how many of both its series has."""
    series = timeline.on_calendar(dataset).series if timeline.fills_gaps else timeline.series_of(dataset)
    return np.bincount(series)[series]


def default_window(dataset: Dataset, timeline: Timeline, *, is_long: bool) -> int:
    """Returns some horizons and seasons, but no more than half of a series, unless one season takes that.

    A network that takes the window in at once can afford a long one, unlike one that steps through it.
    """
    season, wanted = timeline.season, WINDOW_PER_HORIZON * timeline.horizon
    if is_long:
        wanted = max(wanted, _MIN_LONG_WINDOW, _SEASONS_PER_LONG_WINDOW * season, 2 * timeline.seasons[-1])
        wanted = max(min(wanted, _MAX_LONG_WINDOW), 2 * season)
    else:
        wanted = max(wanted, MIN_DEFAULT_WINDOW, season if season <= _MAX_LONG_WINDOW else 1)
    room = series_length(dataset, timeline) // 2
    return max(1, min(wanted, max(room, season)), timeline.horizon if timeline.known else 1)


def _counts_own_steps(dataset: Dataset, timeline: Timeline) -> bool:
    """Returns whether the series all start at 0 or 1, and many end before the longest does."""
    if timeline.time is None or timeline.is_dated or not timeline.series:
        return False
    steps = timeline.ordered(dataset)
    if not len(steps.rows):
        return False
    starts, sizes = timeline.histories(dataset, steps)
    ends = steps.moments[starts + np.maximum(sizes, 1) - 1]
    is_ragged = np.mean(ends < ends.max()) > _MAX_SHARE_ENDING_EARLY
    return bool(is_ragged and np.isin(steps.moments[starts], (0, 1)).all())


def series_columns(dataset: Dataset, timeline: Timeline) -> list[str]:
    """Returns the one or two columns that tell apart the rows which share a time, if any do."""
    steps = timeline.ordered(dataset)
    if timeline.time is None or not len(repeats(steps)):
        return []
    taken = {*timeline.targets, *(cell.column for cell in timeline.cells)}
    named = (
        each
        for each in dataset.columns
        if each.name not in taken
        and not name_words(each.name) & (TIME_WORDS | CYCLE_WORDS | SLOT_WORDS)
        and (each.type == "category" or (each.type == "number" and names_a_code(each.name)))
    )
    keys = {each.name: cell_keys(each)[steps.rows] for each in list(named)[:_MAX_SERIES_COLUMNS]}
    times = combine_keys(steps.moments.view(np.uint64), steps.series.astype(np.uint64))
    for size in (1, 2):
        for names in combinations(keys, size):
            series = combine_keys(keys[names[0]], keys[names[-1]])
            is_long = len(distinct(series)) * _MIN_SERIES_ROWS <= len(series)
            if is_long and len(distinct(combine_keys(times, series))) == len(series):
                return list(names)
    return []


def _may_be_time(column: Column) -> bool:
    return (
        column.missing_count <= _MAX_UNTIMED_SHARE * len(column.values)
        and not name_words(column.name) & LIFE_WORDS
    )


def _numbered(dataset: Dataset, timeline: Timeline, columns: list[Column]) -> Iterator[Timeline]:
    """Yields the timeline with each time that number columns may hold, the finest first."""
    for parts in dates_in_parts(columns):
        yield replace(timeline, time=CellSpec(parts[0].column, "number"), date_parts=parts)
    rows = dataset.rows()
    for column in columns:
        # A rising count adds nothing to the file's order, and may start again, as a day of the year does.
        is_time = is_unix_time(column, rows) or (
            counts_time(column)
            and (holds_years(column) or _runs_backwards(column, timeline.ordered(dataset)))
        )
        if is_time:
            yield replace(timeline, time=CellSpec(column.name, "number"))


def _runs_backwards(column: Column, steps: TimeSteps) -> bool:
    changes = np.diff(column.values[steps.rows])[np.diff(steps.series) == 0]
    return bool((changes < 0).any() and not (changes > 0).any())


def _orders_rows(dataset: Dataset, timeline: Timeline) -> bool:
    """Returns whether the time orders the rows. It does not if rows of one series share a time."""
    return not len(repeats(timeline.ordered(dataset))) or bool(series_columns(dataset, timeline))


def _with_time_of_day(dataset: Dataset, timeline: Timeline) -> Timeline:
    """Returns the timeline with the columns that tell the time, where a series has several rows on a date."""
    if not timeline.is_dated or (timeline.times(dataset, dataset.rows()).values % SECONDS_PER_DAY > 0).any():
        return timeline
    if not (left := len(repeats(timeline.ordered(dataset)))):
        return timeline
    taken = {*timeline.targets, *(cell.column for cell in timeline.cells)}
    others = [each for each in dataset.columns if each.name not in taken]
    best = timeline
    for parts in times_of_day(others):
        timed = replace(timeline, time_of_day=parts)
        if (count := len(repeats(timed.ordered(dataset)))) < left:
            best, left = timed, count
    return best


def _time(dataset: Dataset, name: str | None) -> CellSpec | None:
    dates = [column for column in dataset.columns if column.type == "date"]
    # To name the time of day is to mean it with its date.
    columns = [dataset[name]] if name and not (dates and is_clock(dataset[name])) else dates
    if len(columns) > 1:
        raise Refusal(
            f"Say in `data.time` which of {listing(each.name for each in columns)} orders the rows."
        )
    for column in columns:
        times_of(column)
        return CellSpec(column.name, column.type, date_order=column.date_order)
    return None
