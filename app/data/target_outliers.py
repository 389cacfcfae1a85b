"""Tells a target's errors, which fall at random, from far values that the inputs predict."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from app.data.dataset import MISSING, SECONDS_PER_DAY, Column, Flags, Floats, Rows
from app.data.outliers import MIN_GAP, NO_FENCES, SENTINEL_GAP, fences_of, is_nines, is_sentinel
from app.data.predictability import InputValues, are_predictable

_MAX_FAR_ROWS = 2_000
_MAX_OTHER_ROWS = 20_000
_MAX_ELEMENTS = 256
_MAX_GROUPS = 8
_MAX_LAGS = 64
_RISK_NATS = 10  # An input that only raises the odds of a large claim still shows it to be real.


@dataclass(frozen=True)
class TargetInputs:
    """Holds what a model of a target gets to see."""

    inputs: Sequence[Column] = ()
    previous: Rows | None = None
    """A forecast has the row before each row here. The first of a series has itself."""
    window: int = 0

    def fences(self, values: Floats, rows: Rows, total: int) -> tuple[float, float]:
        """Returns the fences of a target from a sample of `total` rows. It has `values` in all rows."""
        rows = rows[~np.isnan(values[rows])]
        sample = np.asarray(values[rows], np.float64)
        if not len(sample):
            return NO_FENCES
        # Many far values pass for errors only where it can be seen that the inputs do not predict them.
        low, high = fences_of(sample, total, typos=all(map(_is_readable, self.inputs)))
        far = rows[(sample < low) | (sample > high)]
        if not len(far):
            return low, high
        if self.previous is not None and np.isin(self.previous[far], far).mean() > 1 / 2:
            low, high = fences_of(sample, total)  # Typing errors do not come in runs.
        usual = rows[(sample >= low) & (sample <= high)]
        median = float(np.median(values[usual]))
        low = self._past_the_real(values, usual, rows[sample < low], median, low)
        high = self._past_the_real(values, usual, rows[sample > high], median, high)
        return max(low, NO_FENCES[0]), min(high, NO_FENCES[1])

    def _past_the_real(self, values: Floats, usual: Rows, far: Rows, median: float, fence: float) -> float:
        """Returns the fence, moved beyond the farthest group of one side that the inputs predict."""
        groups = _groups(values, far, median)
        for place in reversed(range(min(len(groups), _MAX_GROUPS))):
            if self._predicts(values, usual, groups[place], median):
                last = float(values[groups[place][-1]]) - median
                beyond = [(last + float(values[each[0]]) - median) / 2 for each in groups[place + 1 :]]
                return median + min([MIN_GAP * last, *beyond], key=abs)
        return fence

    def _predicts(self, values: Floats, usual: Rows, far: Rows, median: float) -> bool:
        if len(far) < 2:
            return False
        value, random = float(values[far[0]]), np.random.RandomState(0)
        some = random.permutation(far)[:_MAX_FAR_ROWS]
        rows = np.concatenate([some, random.permutation(usual)[:_MAX_OTHER_ROWS]])
        flags = np.arange(len(rows)) < len(some)
        columns = self.inputs
        if is_sentinel(value):
            # A row that was not measured has such marks throughout, and those explain nothing.
            columns = [each for each in columns if not _is_unmeasured(each, some)]
            if not is_nines(value) or value * median < 0:
                # No amount looks like this, and numbers or dates would only find when a sensor was down.
                classes = [each for each in columns if each.type == "category"]
                return are_predictable(flags, _input_values(classes, rows))
        if self.previous is None:
            return are_predictable(
                flags, _input_values(columns, rows), math.inf if is_sentinel(value) else _RISK_NATS
            )
        if are_predictable(flags, _input_values([each for each in columns if each.type != "date"], rows)):
            return True
        # A run counts once, or its own past and its month would predict it.
        is_first: Flags = ~np.isin(self.previous[rows], far) | ~flags
        return are_predictable(flags[is_first], list(self._past(values, columns, rows[is_first])))

    def _past(self, values: Floats, columns: Sequence[Column], rows: Rows) -> Iterator[InputValues]:
        assert self.previous is not None
        yield from _input_values([each for each in columns if each.type == "date"], rows)
        yield from _input_values([each for each in columns if each.type != "date"], self.previous[rows])
        for _ in range(min(self.window, _MAX_LAGS)):
            rows = self.previous[rows]
            yield InputValues(np.asarray(values[rows], np.float64))


def _groups(values: Floats, far: Rows, median: float) -> list[Rows]:
    """Returns one side's rows from the inside out, cut at wide gaps and around each sentinel."""
    if not len(far):
        return []
    far = far[np.argsort(np.abs(values[far] - median), kind="stable")]
    distances, firsts = np.unique(np.abs(values[far] - median), return_index=True)
    marks = np.array([is_sentinel(each) for each in values[far[firsts]].tolist()])
    is_cut = (distances[1:] > SENTINEL_GAP * distances[:-1]) | marks[1:] | marks[:-1]
    return np.split(far, firsts[1:][is_cut])


def _is_readable(column: Column) -> bool:
    is_plain = column.blob is None and column.type in ("number", "category", "date", "array")
    return is_plain and math.prod(column.shape) <= _MAX_ELEMENTS


def _is_unmeasured(column: Column, rows: Rows) -> bool:
    if column.type == "date" or not _is_readable(column):
        return False
    cells = column.values[rows].reshape(len(rows), -1)
    if column.type == "category":
        return bool(np.mean(cells == MISSING) > 1 / 2)
    marks = [each for each in np.unique(cells).tolist() if is_sentinel(each)]
    return bool((np.isnan(cells) | np.isin(cells, marks)).any(axis=1).mean() > 1 / 2)


def _input_values(columns: Sequence[Column], rows: Rows) -> list[InputValues]:
    features = []
    for column in filter(_is_readable, columns):
        values = np.asarray(column.values[rows], np.float64).reshape(len(rows), -1)
        features += [InputValues(each, is_ordered=column.type != "category") for each in values.T]
        if column.type == "date":
            features += _calendar(np.nan_to_num(values[:, 0]))
    return features


def _calendar(seconds: Floats) -> list[InputValues]:
    """Returns the hour, the weekday, the month, and the day from each end of the month."""
    days = (seconds // SECONDS_PER_DAY).astype(np.int64).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    parts = (
        seconds % SECONDS_PER_DAY // 3600,
        days.astype(np.int64) % 7,
        months.astype(np.int64) % 12,
        days - months,
        months + np.timedelta64(1, "M") - days,
    )
    return [InputValues(part.astype(np.float64), is_ordered=False) for part in parts]
