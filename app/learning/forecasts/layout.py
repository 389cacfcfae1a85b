"""Chooses what each Input of a forecast reads: its columns, and the rows that each is read from."""

from collections.abc import Iterator, Sequence

import numpy as np

from app.data.dataset import Column, Dataset
from app.errors import Refusal
from app.learning.features import Feature
from app.learning.forecasts.readings import Reading
from app.learning.timeline import Timeline
from engine.document.signature import ModelSignature

FUTURE = "future"
"""An Input of this name, beside one for the history, gets a row for each step ahead."""

_LONG_SEASONS, _KNOWN_SEASONS = 2, 4


def has_future(signature: ModelSignature) -> bool:
    return FUTURE in signature.inputs and len(signature.inputs) > 1


def fixed_columns(dataset: Dataset, timeline: Timeline) -> set[str]:
    """Returns the columns of numbers and categories that differ between series, but never within one."""
    rows = np.flatnonzero(timeline.is_observed(dataset, dataset.rows())) if timeline.series else ()
    if not len(rows):
        return set()
    _, firsts, series = np.unique(timeline.series_of(dataset)[rows], return_index=True, return_inverse=True)
    fixed = set()
    for column in (each for each in dataset.columns if each.type in ("number", "category")):
        values = column.values[rows]
        if len(firsts) > 1 and np.array_equal(values, values[firsts][series], equal_nan=True):
            fixed.add(column.name)
    return fixed - {*timeline.targets} | {*timeline.series}


def forecast_columns(
    dataset: Dataset,
    timeline: Timeline,
    chosen: dict[str, list[Column]],
    *,
    reads_future: bool,
    is_default: bool,
) -> dict[str, list[Column]]:
    """Returns each Input's columns. Whatever was `chosen`, they have the targets and the known ones."""
    names = {name: [each.name for each in columns] for name, columns in chosen.items()}
    if reads_future:
        fixed, times = fixed_columns(dataset, timeline), {cell.column for cell in timeline.time_cells}
        ahead, given = {*fixed, *times, *timeline.known}, names.pop(FUTURE, [])
        for name in (name for name in given if name not in {*ahead, *timeline.targets}):
            raise Refusal(
                f"The Input `{FUTURE}` takes columns that are known ahead or fixed for a series, and "
                f"`{name}` is neither. Add it to `data.known`, or feed it to another Input."
            )
        first, own = next(iter(names.items()))
        if is_default:
            given, own = [name for name in own if name in fixed], [name for name in own if name not in ahead]
        # The targets come first, where a Slice finds them.
        names[first] = [*timeline.targets, *own]
        names[FUTURE] = [*timeline.targets, *timeline.known, *(name for name in given if name not in times)]
    else:
        used = {name for own in names.values() for name in own}
        next(iter(names.values())).extend(
            name for name in (*timeline.targets, *timeline.known) if name not in used
        )
    return {name: [dataset[each] for each in dict.fromkeys(own)] for name, own in names.items()}


def future_readings(features: Sequence[Feature], timeline: Timeline) -> Iterator[tuple[Feature, Reading]]:
    """Yields what the future Input has for each step ahead."""
    count = timeline.same_phase().shape[1]
    seasons = (
        [Reading("season", back, timeline.season) for back in range(count)] if timeline.sees_season else []
    )
    longer = [
        Reading("season", back, season)
        for season in timeline.seasons[1:]
        for back in range(min(_LONG_SEASONS, timeline.window // season))
    ]
    means = [Reading("mean", rows) for rows in sorted({timeline.recent_rows, timeline.window})]
    for feature in features:
        if feature.column in timeline.targets:
            yield from ((feature.unflagged(), Reading(role)) for role in ("last", "level", "zero", "padding"))
            yield from ((feature, each) for each in (*seasons, *longer))
        elif feature.column in timeline.known:
            # Its past values say how much of the target's was their doing.
            readings = (
                Reading("step"),
                Reading("step", 1),
                Reading("fixed"),
                *means,
                *seasons[:_KNOWN_SEASONS],
            )
            yield from ((feature, each) for each in readings)
        else:
            is_time = timeline.time is not None and feature.column == timeline.time.column
            yield feature, Reading("step" if is_time else "fixed")


def history_readings(
    features: Sequence[Feature], timeline: Timeline, *, looks_ahead: bool
) -> Iterator[tuple[Feature, Reading]]:
    """Yields what an Input has for each row of the window. With no future Input, it `looks_ahead` too."""
    yield from ((feature, Reading("past")) for feature in features)
    known = [feature for feature in features if looks_ahead and feature.column in timeline.known]
    if known and timeline.window < timeline.horizon:
        raise Refusal(
            f"A network with no `{FUTURE}` Input reads the columns that are known ahead beside its window, "
            f"so `data.window` must be at least the horizon of {timeline.horizon:,}."
        )
    yield from ((feature, Reading("ahead")) for feature in known)
