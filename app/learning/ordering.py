"""Puts the rows of series in order, where some share a time."""

from dataclasses import replace

import numpy as np

from app.data.dataset import Column, Dataset, Rows
from app.data.zones import SECONDS_PER_HOUR, clock_changes
from app.learning.samples import Flags, TimeSteps


def in_order(steps: TimeSteps) -> TimeSteps:
    """Returns the rows by series and time. Those that share both keep their order."""
    return steps.take(np.lexsort((steps.moments, steps.series)))


def repeats(steps: TimeSteps) -> Rows:
    """Returns the places that have the series and the time of the place before."""
    return 1 + np.flatnonzero((np.diff(steps.series) == 0) & (np.diff(steps.moments) == 0))


def without_copies(steps: TimeSteps, dataset: Dataset) -> TimeSteps:
    """Returns the steps less each row that equals an earlier one in every cell."""
    if not len(places := repeats(steps)):
        return steps
    is_kept = np.ones(len(steps.rows), bool)
    # Two rows that differ may share a time when the clocks go back, so a copy may follow the other one.
    for back in (1, 2):
        later = places[np.isin(places - back + 1, places)]
        is_kept[later[_are_equal(dataset, steps.rows[later], steps.rows[later - back])]] = False
    return steps.take(np.flatnonzero(is_kept))


def unfolded(steps: TimeSteps) -> TimeSteps:
    """Returns the steps with both passes through an hour that the clocks repeat, as the file orders them.

    With no zone there is no hour to put the second pass in, so each pass takes half of the one hour.
    """
    second = repeats(steps)
    if not len(second) or not _are_hours_repeated(steps, second):
        return steps
    is_newest_first = np.mean(np.diff(steps.rows)[np.diff(steps.series) == 0] < 0) > 0.5
    moments, both = steps.moments.copy(), np.union1d(second - 1, second)
    moments[both] -= moments[both] % SECONDS_PER_HOUR / 2
    moments[second - int(is_newest_first)] += SECONDS_PER_HOUR / 2
    return in_order(replace(steps, moments=moments))


def _are_hours_repeated(steps: TimeSteps, second: Rows) -> bool:
    """Returns whether rows repeat an hour as the clocks go back. Daily rows on such a midnight do not."""
    is_hourly = np.diff(np.unique(steps.moments)).min(initial=np.inf) <= SECONDS_PER_HOUR
    return bool(is_hourly and (clock_changes(steps.moments[second]) < 0).all())


def _are_equal(dataset: Dataset, rows: Rows, others: Rows) -> Flags:
    places = np.arange(len(rows))
    for column in dataset.columns:
        if len(places):
            places = places[_have_equal_cells(column, rows[places], others[places])]
    return np.isin(np.arange(len(rows)), places)


def _have_equal_cells(column: Column, rows: Rows, others: Rows) -> Flags:
    if column.blob is not None:
        pairs = zip(rows.tolist(), others.tolist(), strict=True)
        return np.array([column.content(row) == column.content(other) for row, other in pairs])
    first, second = (column.values[each].reshape(len(rows), -1) for each in (rows, others))
    return np.asarray(((first == second) | ((first != first) & (second != second))).all(axis=1))
