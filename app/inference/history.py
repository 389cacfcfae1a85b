"""Takes a forecast's latest rows from its own dataset, for a person to try it on."""

from typing import Any

import numpy as np

from app.data.browsing import rows_to_json
from app.data.dataset import Dataset
from app.errors import Refusal
from app.learning.forecasts.lineup import Lineup
from app.learning.horizon import labels
from app.learning.samples import NO_ROW, Samples
from app.learning.timeline import Timeline

Json = dict[str, Any]


def latest_rows(dataset: Dataset, timeline: Timeline, series: int | None) -> Json:
    """Returns one series' latest window and, if columns are known ahead, the rows to forecast."""
    steps = timeline.steps(dataset)
    starts, sizes = timeline.histories(dataset, steps)
    lasts = (starts + sizes - 1)[sizes >= timeline.needed_rows]
    series = int(np.argsort(steps.moments[lasts], kind="stable")[-1]) if series is None else series
    if series >= len(lasts):
        raise Refusal(f"`series` counts from 0, and the dataset has {len(lasts):,} to forecast.")
    sample = Samples(dataset, lasts[[series]], steps)
    is_short = (sample.around(timeline.future) == NO_ROW).any()
    # A time in several columns cannot be written out again, so the last rows stand in for those to come.
    if timeline.known and len(timeline.time_cells) > 1 and is_short and sample.depths()[0] > timeline.horizon:
        earlier = np.flatnonzero(steps.rows[: sample.picks[0] - timeline.horizon + 1] != NO_ROW)
        sample = Samples(dataset, earlier[-1:], steps)
    rows, parts = (
        sample.around(timeline.past),
        [dataset[name].texts(steps.rows[lasts]) for name in timeline.series],
    )
    return {
        "rows": rows_to_json(dataset, rows[rows != NO_ROW]),
        "future": _rows_to_forecast(timeline, sample) if timeline.known else [],
        "series": series,
        "names": [" / ".join(name) for name in zip(*parts, strict=True)],
    }


def _rows_to_forecast(timeline: Timeline, sample: Samples) -> list[Json]:
    """Returns the steps ahead with their times and known values. With no row, those are the usual ones."""
    dataset, lineup = sample.dataset, Lineup.of(timeline, sample)
    (label,) = labels(timeline, sample)
    times = [cell.column for cell in timeline.time_cells]
    if len(times) > 1 and (lineup.future(lineup.rows) == NO_ROW).any():
        return []
    future: list[Json] = [dict(label.get("series", {})) for _ in timeline.future]
    for name in (*times, *timeline.known):
        if [name] == times:
            cells = label["times"]
        else:
            rows = lineup.future(lineup.rows_of(name))[0]
            rows = np.where(rows == NO_ROW, sample.rows[0], rows)
            cells = [each[name] for each in rows_to_json(Dataset([dataset[name]]), rows)]
        for row, cell in zip(future, cells, strict=True):
            row[name] = cell
    return future
