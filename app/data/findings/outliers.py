"""Finds cells that lie far from the rest of their column, as typing errors and marks for no value do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.data.dataset import Column, Flags, Floats, Rows, number_label
from app.data.outliers import MIN_GAP, SAMPLED_ROWS, fences_of, is_sentinel
from app.data.scanning import row_chunks, seeded_rows
from app.data.target_outliers import TargetInputs
from app.errors import listing

_MAX_DISTINCT = 100
_SHOWN = 3


@dataclass(frozen=True)
class OutlyingValue:
    value: float
    count: int
    row: int
    """This is the first row that has the value, counted from 0."""


def may_have_outliers(columns: Sequence[Column], ordered: Floats) -> Flags:
    """Returns for each sorted sample whether its column has a sentinel or a wide gap, as outliers need."""

    def at(table: Floats, places: Rows) -> Floats:
        return np.take_along_axis(table, places[:, np.newaxis], axis=1)

    filled = np.count_nonzero(~np.isnan(ordered), axis=1)
    extremes = np.array([(np.fmin.reduce(each.values), np.fmax.reduce(each.values)) for each in columns])
    ends = np.hstack([extremes, ordered[:, :1], at(ordered, filled - 1)])
    median = at(ordered, filled // 2)
    distances = np.sort(np.where(ordered == median, np.nan, np.abs(ordered - median)))
    width = at(distances, (np.count_nonzero(~np.isnan(distances), axis=1) - 1) * 9 // 10)
    # The whole column's extremes stand at the sample's ends, and the highest in place of what is missing.
    offsets = np.hstack([extremes[:, :1], np.fmin(ordered, extremes[:, 1:]), extremes[:, 1:]]) - median
    sides = (np.maximum(offsets, width), np.maximum(-offsets, width)[:, ::-1])
    has_gap = np.any([side[:, 1:] >= MIN_GAP * side[:, :-1] for side in sides], axis=(0, 2))
    return np.asarray(has_gap | [any(map(is_sentinel, set(each))) for each in ends.tolist()])


def outlying_values(column: Column, rows: Rows, evidence: TargetInputs | None = None) -> list[OutlyingValue]:
    """Returns a column's outliers, the commonest first. The sampled `rows` clear most columns cheaply.

    A target comes with its `evidence`, and far values that the inputs predict are left out.
    """
    if column.type != "number":
        return []
    total = len(column.values)
    found = _beyond(column, *fences_of(column.values[rows], total, typos=True))
    if found != [] and (evidence or len(rows) < min(total, SAMPLED_ROWS)):
        rows = seeded_rows(range(total), SAMPLED_ROWS)
        fences = (
            evidence.fences(column.values, rows, total)
            if evidence
            else fences_of(column.values[rows], total, typos=True)
        )
        found = _beyond(column, *fences)
    return sorted(found or [], key=lambda each: -each.count)


def describe_outliers(name: str, found: list[OutlyingValue], *, is_target: bool) -> str:
    first, *others = found
    where = f"row {first.row + 1:,}"
    where = f"{first.count:,} rows, such as {where}" if first.count > 1 else where
    also = ""
    if others:
        count = sum(each.count for each in others)
        also = f", and {listing((number_label(each.value) for each in others), _SHOWN)} in {count:,} more"
    cost = " Validation scores count them as they are." if is_target else ""
    return (
        f"`{name}` has `{number_label(first.value)}` in {where}{also}, far from its other values. "
        f"If such cells are errors or stand for no value, treat them as missing.{cost}"
    )


def _beyond(column: Column, low: float, high: float) -> list[OutlyingValue] | None:
    """Returns the values outside the fences, or None if too many differ to be anything but real."""
    found: dict[float, OutlyingValue] = {}
    start = 0
    for chunk in row_chunks(column.values):
        places = np.flatnonzero((chunk < low) | (chunk > high))
        values, firsts, counts = np.unique(chunk[places], return_index=True, return_counts=True)
        if len(found.keys() | values[: _MAX_DISTINCT + 1].tolist()) > _MAX_DISTINCT:
            return None
        for value, row, count in zip(values.tolist(), places[firsts].tolist(), counts.tolist(), strict=True):
            earlier = found.get(value, OutlyingValue(value, 0, start + row))
            found[value] = OutlyingValue(value, earlier.count + count, earlier.row)
        start += len(chunk)
    return list(found.values())
