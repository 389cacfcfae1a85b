"""Rounding a column as another was rounded, to find rows that were saved again with fewer digits."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Column
from app.data.scanning import seeded_rows

Numbers = NDArray[np.float64]

_SAMPLED_ROWS = 2000
_MAX_DIGITS = 12


def rounded_like(column: Column, other: Column) -> Column:
    """Returns `column` itself, unless `other` has fewer decimals or significant digits."""
    if column.type != "number" or other.type != "number":
        return column
    own, others = _sample(column), _sample(other)
    # Values with few decimals also have few significant digits, so the rule that cuts more is the one.
    rules = [
        (rule, digits) for rule in (np.round, _significant) if (digits := _digits(rule, others)) is not None
    ]
    losses = [np.abs(rule(own, digits) - own).sum() for rule, digits in rules]
    if not len(others) or not rules or _keeps(*(best := rules[int(np.argmax(losses))]), own):
        return column
    return replace(column, values=best[0](np.asarray(column.values, np.float64), best[1]))


def _sample(column: Column) -> Numbers:
    values = np.asarray(column.values[seeded_rows(range(len(column.values)), _SAMPLED_ROWS)], np.float64)
    return values[~np.isnan(values)]


def _digits(rule: Callable[[Numbers, int], Numbers], values: Numbers) -> int | None:
    return next((digits for digits in range(_MAX_DIGITS) if _keeps(rule, digits, values)), None)


def _keeps(rule: Callable[[Numbers, int], Numbers], digits: int, values: Numbers) -> bool:
    return bool(np.allclose(rule(values, digits), values, rtol=1e-14, atol=0))


def _significant(values: Numbers, digits: int) -> Numbers:
    sizes = np.floor(np.log10(np.abs(values).clip(1e-290)))
    return np.asarray(np.round(values / 10.0**sizes, digits) * 10.0**sizes)
