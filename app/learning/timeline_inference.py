"""From what a job asks for to the timeline of its forecast."""

from dataclasses import replace

from app.data.dataset import SECONDS_PER_DAY, Dataset
from app.errors import Refusal, listing
from app.learning.aiming import columns_of
from app.learning.features.base import Cell
from app.learning.ordering import repeats
from app.learning.spec import JobData, TaskName, listed
from app.learning.time_of_day_inference import is_clock, times_of_day
from app.learning.timeline import Timeline, times_of
from engine.document.ends import Ends

WINDOW_PER_HORIZON = 4
SHORTEST_DEFAULT_WINDOW = 12


def timeline_of(dataset: Dataset, spec: JobData, ends: Ends, tasks: set[TaskName]) -> Timeline | None:
    if "forecasting" not in tasks:
        if given := [key for key in ("window", "horizon", "series") if getattr(spec, key)]:
            raise Refusal(f"{listing(given)} is for forecasting, but the task is {listing(sorted(tasks))}.")
        return None
    if len(tasks) > 1 or spec.group is not None:
        raise Refusal(
            "A forecast holds out the latest period: every head forecasts, and there is no `group`."
        )
    horizon = spec.horizon or 1
    declared = (shape[0] for shape in ends.inputs.values() if shape and len(shape) == 2)
    roomy = min(max(WINDOW_PER_HORIZON * horizon, SHORTEST_DEFAULT_WINDOW), max(1, len(dataset) // 4))
    series = tuple(column.name for column in columns_of(dataset, spec.series))
    aims = spec.targets.values() if spec.targets else [spec]
    targets = tuple(name for aim in aims for name in listed(aim.target))
    window = spec.window or next(declared, roomy)
    return _with_time_of_day(
        dataset, Timeline(_time(dataset, spec.time), series, window, horizon, targets=targets)
    )


def _with_time_of_day(dataset: Dataset, timeline: Timeline) -> Timeline:
    """Where a series has several rows on a date, other columns may tell their times."""
    if timeline.time is None or timeline.time.type != "date":
        return timeline
    dates = dataset[timeline.time.column]
    if (dates.values % SECONDS_PER_DAY > 0).any() or not (left := len(repeats(timeline.ordered(dataset)))):
        return timeline
    others = [each for each in dataset.columns if each.name not in (*timeline.series, *timeline.targets)]
    best = timeline
    for parts in times_of_day(others):
        timed = replace(timeline, time_of_day=parts)
        if (count := len(repeats(timed.ordered(dataset)))) < left:
            best, left = timed, count
    return best


def _time(dataset: Dataset, name: str | None) -> Cell | None:
    dates = [column for column in dataset.columns if column.type == "date"]
    # To name the time of day is to mean it with its date.
    columns = [dataset[name]] if name and not (dates and is_clock(dataset[name])) else dates
    if len(columns) > 1:
        raise Refusal(
            f"Say in `data.time` which of {listing(each.name for each in columns)} orders the rows."
        )
    for column in columns:
        times_of(column)
        return Cell(column.name, column.type, date_order=column.date_order)
    return None
