"""Finds a time that a target follows. Rows held out at random would then be told by their neighbours."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import SECONDS_PER_DAY, Column, Dataset, Floats, Rows
from app.data.date_parts import dates_in_parts, holds_years, joined_date
from app.data.dates import are_unix_times
from app.data.scanning import seeded_rows
from app.data.words import CYCLE_WORDS, EVENT_WORDS, LIFE_WORDS, TIME_WORDS, name_words

Codes = NDArray[np.intp]

_SAMPLED_ROWS = 100_000
_MIN_TIMES = 5
_MAX_TRIED_TIMES = 8
_MAX_SERIES_COLUMNS = 8
_MAX_COMPARED_CLASSES = 4
_PERIODS = 40
_MIN_CORRELATION = 0.1
_SIGNIFICANT = 3.7  # standard deviations
_GENERATION = 15 * 365 * SECONDS_PER_DAY


def followed_time(dataset: Dataset, targets: list[Column], *, are_classes: bool) -> str | None:
    """Returns the column of times that the targets follow most clearly, if they follow any."""
    span = dataset.span("train" if "train" in dataset.splits else None)
    sampled, names = seeded_rows(span, _SAMPLED_ROWS), {target.name for target in targets}
    others = [column for column in dataset.columns if column.name not in names]
    scalars = [each for each in targets[:_MAX_COMPARED_CLASSES] if each.type in ("number", "category")]
    evidence: dict[str, float] = {}
    joined = {parts[0].column: parts for parts in dates_in_parts(others)}
    times = (
        joined_date(joined[each.name], dataset, dataset.rows()) if each.name in joined else each
        for each in others
    )
    for time in islice((each for each in times if _tells_when(each, sampled)), _MAX_TRIED_TIMES):
        for target in scalars:
            rows = sampled[time.present(sampled) & target.present(sampled)]
            moments = _codes(time.values[rows])
            if moments.max(initial=0) + 1 < _MIN_TIMES:
                continue
            series = [np.zeros_like(moments), *islice(_series(others, rows, moments), _MAX_SERIES_COLUMNS)]
            # Over longer periods, a slow drift stands out from the noise of single rows.
            periods = moments * _PERIODS // (moments.max() + 1)
            views = [(series[0], periods), *((each, moments) for each in series)]
            # Unless a series has one row a year, it may be the year that a car was made.
            if holds_years(time):
                views = [(each, moments) for each in series if _are_unique(each, moments)]
            for values in _signals(target.values[rows], are_classes):
                found = max((_persistence(values, *view) for view in views), default=0.0)
                evidence[time.name] = max(found, evidence.get(time.name, 0.0))
    best = max(evidence, key=evidence.__getitem__, default=None)
    return best if best is not None and evidence[best] > _SIGNIFICANT else None


def counts_time(column: Column) -> bool:
    """Returns whether a column is a number that is named like a time, such as `year`, `week` or `t`."""
    words = name_words(column.name)
    is_named = bool(words) and words <= TIME_WORDS | CYCLE_WORDS and column.name != "T"  # a temperature
    return column.type == "number" and is_named


def is_unix_time(column: Column, rows: Rows) -> bool:
    is_named = column.type == "number" and bool(name_words(column.name) & (TIME_WORDS | EVENT_WORDS))
    return is_named and are_unix_times(column.values[rows[column.present(rows)]])


def _tells_when(column: Column, rows: Rows) -> bool:
    """Returns whether a column says when a row was recorded, unlike a date of birth."""
    words, is_dated = name_words(column.name), column.type == "date" or is_unix_time(column, rows)
    if not (is_dated or counts_time(column)) or words & LIFE_WORDS:
        return False
    times = column.values[rows[column.present(rows)]]
    if len(times) < max(_MIN_TIMES, len(rows) / 2):
        return False
    steps = np.diff(times)
    disorder = min(np.mean(steps < 0), np.mean(steps > 0))
    if not is_dated:
        return bool(disorder == 0 or (disorder <= 0.2 and words & TIME_WORDS))
    if times.min() > 1e11:  # milliseconds
        times = times / 1000
    if disorder <= 0.2 or np.ptp(times) < _GENERATION:
        return True
    # In no order and over decades, only a regular calendar tells a series from people's birthdays.
    distinct, counts = np.unique(times, return_counts=True)
    gaps = np.diff(distinct)
    return bool(np.mean(gaps <= 1.2 * np.median(gaps)) >= 0.75 and counts.var() <= 0.25 * counts.mean())


def _codes(values: NDArray[np.generic]) -> Codes:
    return np.unique(values, return_inverse=True)[1]


def _are_unique(series: Codes, moments: Codes) -> bool:
    return len(np.unique(series * (moments.max() + 1) + moments)) >= 0.95 * len(moments)


def _series(columns: list[Column], rows: Rows, moments: Codes) -> Iterator[Codes]:
    """Yields the columns that may tell series apart, since their values last through several times."""
    for column in (each for each in columns if each.type in ("category", "number")):
        codes = _codes(column.values[rows])
        if 1 < codes.max() + 1 <= len(rows) / _MIN_TIMES and (codes != moments).any():
            yield codes


def _signals(values: NDArray[np.generic], are_classes: bool) -> list[Floats]:
    """Returns ranks, which no outlier sways, or a flag for each of the commonest classes."""
    codes = _codes(values)
    if not are_classes:
        return [codes.astype(np.float64)]
    commonest = np.argsort(-np.bincount(codes))[: min(_MAX_COMPARED_CLASSES, codes.max())]
    return [(codes == code).astype(np.float64) for code in commonest]


def _persistence(values: Floats, series: Codes, moments: Codes) -> float:
    """Returns by how many standard deviations a series' mean at one time is like that at the next."""
    values = values - (np.bincount(series, values) / np.bincount(series))[series]
    length = int(moments.max()) + 1
    keys, cells, sizes = np.unique(series * length + moments, return_inverse=True, return_counts=True)
    means, is_pair = np.bincount(cells, values) / np.sqrt(sizes), np.diff(keys // length) == 0
    products = (means[:-1] * means[1:])[is_pair]
    if products.sum() <= _MIN_CORRELATION * (means @ means):
        return 0.0
    # The second bound keeps two neighbours of a rare class from passing for a trend.
    by_correlation = products.sum() / (means @ means) * np.sqrt(len(products))
    return float(min(by_correlation, 1.5 * products.sum() / np.sqrt(products @ products)))
