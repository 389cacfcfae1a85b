"""From what a job asks for to the timeline of its forecast."""

from app.data.dataset import Dataset
from app.errors import Refusal, listing
from app.learning.aiming import columns_of
from app.learning.features.base import Cell
from app.learning.spec import JobData, TaskName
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
    return Timeline(_time(dataset, spec.time), series, spec.window or next(declared, roomy), horizon)


def _time(dataset: Dataset, name: str | None) -> Cell | None:
    columns = [dataset[name]] if name else [column for column in dataset.columns if column.type == "date"]
    if len(columns) > 1:
        raise Refusal(
            f"Say in `data.time` which of {listing(each.name for each in columns)} orders the rows."
        )
    for column in columns:
        times_of(column)
        return Cell(column.name, column.type, date_order=column.date_order)
    return None
