"""Settles a suggested forecast's data: its time, series, horizon, known columns and held-out period."""

import math
from dataclasses import replace

import numpy as np

from app.data.dataset import SECONDS_PER_DAY, Column, Dataset, Rows
from app.data.trends import counts_time
from app.data.words import OPENING_WORDS, PLANNED_WORDS, name_words
from app.errors import listing
from app.learning.draft import JobDraft
from app.learning.features.base import CellSpec
from app.learning.forecasts.layout import fixed_columns
from app.learning.forecasts.seasons import find_seasons
from app.learning.ordering import repeats
from app.learning.spec import JobData
from app.learning.tasks import Task
from app.learning.timeline import Timeline
from app.learning.timeline_inference import order_of, series_columns, series_length
from app.suggestions.validation import MAX_VALIDATION, MIN_VALIDATION

_HORIZONS = {3600: 24, SECONDS_PER_DAY: 7, 7 * SECONDS_PER_DAY: 4}
_WANTED_ORIGINS = 12  # of each series
_ENOUGH_WINDOWS, _MIN_ORIGINS = 3000, 4


def find_series(draft: JobDraft, task: type[Task]) -> None:
    dataset, data = draft.dataset, draft.data
    timeline = _with_series(draft).fitted(dataset)
    asking = _rows_to_forecast(dataset, timeline)
    if "horizon" not in data:
        _choose_horizon(draft, timeline, asking)
        timeline = replace(timeline, horizon=data.get("horizon", 1))
    if "known" not in data:
        _choose_known(draft, timeline, asking)
    draft.timeline = replace(timeline, seasons=find_seasons(dataset, timeline, data.get("season")))
    if "validation" not in dataset.splits:
        _choose_validation(draft, draft.timeline)


def _with_series(draft: JobDraft) -> Timeline:
    dataset, data = draft.dataset, draft.data
    timeline = order_of(dataset, JobData(**data))
    if timeline.time is None:
        timeline = _counted(dataset, timeline, data.get("exclude", ())) or timeline
    if (time := timeline.time) and time.type != "date":
        data["time"] = time.column
    if not data.get("series") and (names := series_columns(dataset, timeline)):
        data["series"] = names
        draft.reasons.append(f"Rows share their times, so each {listing(names)} is a series.")
    return order_of(dataset, JobData(**data))


def _counted(dataset: Dataset, timeline: Timeline, excluded: list[str]) -> Timeline | None:
    """Returns the timeline by a count such as `step`, if it rises through each series."""
    for column in filter(counts_time, dataset.columns):
        if column.name in (*timeline.targets, *timeline.series, *excluded) or column.missing_count:
            continue
        timed = replace(timeline, time=CellSpec(column.name, "number"))
        series = timeline.series or tuple(series_columns(dataset, timed))
        steps = replace(timed, series=series).ordered(dataset)
        if not len(repeats(steps)) and (np.diff(steps.rows)[np.diff(steps.series) == 0] > 0).all():
            return timed
    return None


def _rows_to_forecast(dataset: Dataset, timeline: Timeline) -> list[Rows]:
    """Returns for each series that ends with rows that have no target those rows."""
    steps = timeline.ordered(dataset)
    if not len(steps.rows):
        return []
    starts, sizes = timeline.histories(dataset, steps)
    spans = zip(
        (starts + sizes).tolist(), [*starts[1:].tolist(), len(steps.rows)], sizes.tolist(), strict=True
    )
    return [steps.rows[start:stop] for start, stop, size in spans if size and start < stop]


def _choose_horizon(draft: JobDraft, timeline: Timeline, asking: list[Rows]) -> None:
    dataset, length = draft.dataset, series_length(draft.dataset, timeline)
    asked = max(map(len, asking), default=0)
    if timeline.is_dated:
        usual = _HORIZONS.get(round(timeline.step), 1)
        if 1 < (season := find_seasons(dataset, timeline, None)[0]) < usual:  # Weekdays, or opening hours.
            usual = season
        draft.data["horizon"] = max(1, min(usual, length // 6))
    if draft.data.get("horizon", 1) < asked <= length // 5:
        draft.data["horizon"] = asked


def _choose_known(draft: JobDraft, timeline: Timeline, asking: list[Rows]) -> None:
    """Takes the columns that the rows to forecast give or, with no such rows, those named like a plan."""
    dataset = draft.dataset
    taken = {*timeline.targets, *draft.data.get("exclude", ()), *(cell.column for cell in timeline.cells)}
    taken |= fixed_columns(dataset, timeline)
    columns = [
        each for each in dataset.columns if each.name not in taken and each.type in ("number", "category")
    ]
    # One row may only be waiting for its target, with the rest of it measured already.
    if given := [rows for rows in asking if len(rows) > 1]:
        rows, observed = np.concatenate(given), np.flatnonzero(timeline.is_observed(dataset, dataset.rows()))
        names = [
            each.name
            for each in columns
            if each.present(rows).all() or (_is_planned(each) and not each.present(observed).all())
        ]
        reason = f"The rows to forecast give {listing(names)}, which it takes as known ahead."
    else:
        names = [each.name for each in columns if _is_planned(each)]
        reason = (
            f"It takes {listing(names)} as known ahead, so give the coming values in the rows to forecast."
        )
    if names:
        draft.data["known"] = names
        draft.reasons.append(reason)
    if not given and (others := [each.name for each in columns if each.name not in names]):
        draft.reasons.append(
            f"It sees only the past of {listing(others)}. If you can give a column's coming values, name it "
            "as known ahead."
        )


def _is_planned(column: Column) -> bool:
    words = name_words(column.name)
    # With more values than yes and no, `open` is a share's price.
    return bool(words & PLANNED_WORDS) or (
        bool(words & OPENING_WORDS) and len(column.categorical().labels) == 2
    )


def _choose_validation(draft: JobDraft, timeline: Timeline) -> None:
    """Holds out as little of the latest period as gives a sure score, since it teaches the most."""
    length = series_length(draft.dataset, timeline)
    origins, count = max(1, length - timeline.horizon), max(1, draft.rows // length)
    enough = max(math.ceil(_ENOUGH_WINDOWS / count), _MIN_ORIGINS, timeline.season) / origins
    share = min(max(min(MIN_VALIDATION, enough), _WANTED_ORIGINS / count / origins), MAX_VALIDATION)
    if (share := max(0.01, round(share, 2))) != MIN_VALIDATION:
        draft.data["validation"] = share
