"""Finds cells that lie far from the rest of their column, as typing errors and marks for no value do."""

from dataclasses import dataclass

import numpy as np

from app.data.dataset import Column, Rows, number_label
from app.data.outliers import SAMPLED_ROWS, fences_of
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
