"""Finds inputs that give the target away. Only a near-exact rule counts: a strong predictor is no leak."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Column, Flags, Floats, Rows
from app.data.findings.screening import column_groups
from app.errors import listing

_MIN_ROWS = 30
_FEW_VALUES = 10
_MAX_TERMS = 100
_ORDERED_TYPES = ("number", "category")
# Shares of the target's variance that a rule may leave. The first allows for rounding, but an honest
# linear law can be as tight as that, so a rule with weights of its own must be exact.
_NEARLY, _EXACTLY = 1e-3, 1e-8


class Leak(NamedTuple):
    columns: tuple[str, ...]
    cause: str
    is_weighted: bool = False


def leaks(target: Column, inputs: Sequence[Column], rows: Rows) -> Iterator[Leak]:
    if target.type not in ("number", "category"):
        return
    # Shuffled, so that ties in a file sorted by its target do not look like order.
    rows = np.random.default_rng(0).permutation(rows[target.present(rows)])
    if len(rows) < _MIN_ROWS:
        return
    answers = _Answers(target, rows)
    numbers = []
    for group in column_groups(inputs, rows):
        for column, cause in zip(group, answers.given_away_by(group), strict=True):
            if cause:
                yield Leak((column.name,), cause.format(f"`{column.name}`", f"`{target.name}`"))
            elif column.type == "number":
                numbers.append(column)
    if target.type == "number" and len(answers.counts) > 2 and numbers:
        table = np.array([column.values[rows] for column in numbers], np.float64)
        yield from _formulas(target.name, target.values[rows], [each.name for each in numbers], table)


class _Answers:
    """Tests single columns against the target in the sampled rows. Each is one row of the arrays here."""

    def __init__(self, target: Column, rows: Rows) -> None:
        self._target, self._rows = target, rows
        _, self._codes, self.counts = np.unique(target.values[rows], return_inverse=True, return_counts=True)
        # How many pairs of neighbours would differ in an order that says nothing.
        self._changes_by_chance = len(rows) * (1 - np.sum((self.counts / len(rows)) ** 2))

    def given_away_by(self, columns: Sequence[Column]) -> list[str]:
        """Returns how each column gives the target away, with `{}` for their names, or an empty text."""
        rows = self._rows
        if self._changes_by_chance < _MIN_ROWS / 2:
            return [""] * len(columns)
        is_number, is_category = (np.array([x.type == kind for x in columns]) for kind in _ORDERED_TYPES)
        present = np.array([column.present(rows) for column in columns])
        values = np.array([x.values[rows] if x.type in _ORDERED_TYPES else rows for x in columns], np.float64)
        keys, codes = self._ordered_by(np.fmin(values, np.inf))  # Missing values are then equal, and last.
        max_groups = np.minimum(np.where(is_category, len(rows), 3 * len(self.counts)), len(rows) // 5)
        rules = {
            "Whether {} is filled in gives {} away": ~present.all(axis=1)
            & self._settled_by(*self._ordered_by(present), 2),
            "Each value of {} goes with one value of {}": (is_number | is_category)
            & self._settled_by(keys, codes, max_groups),
            "The range that {} falls in gives {} away": is_number & self._cut_from(codes),
            "{} moves in step with {}, like the same thing in other units": is_number
            & self._in_step_with(keys, codes),
        }
        causes = ["", *rules]
        return [causes[place] for place in np.select(list(rules.values()), range(1, len(causes)))]

    def _ordered_by(self, keys: NDArray[Any]) -> tuple[NDArray[Any], Rows]:
        """Returns the keys in order, and the target's codes in the same order."""
        order = np.argsort(keys, kind="stable")
        return np.take_along_axis(keys, order, axis=1), self._codes[order]

    def _settled_by(self, keys: NDArray[Any], codes: Rows, max_groups: Rows | int) -> Flags:
        same = keys[:, 1:] == keys[:, :-1]
        changes = np.count_nonzero(same & (codes[:, 1:] != codes[:, :-1]), axis=1)
        groups = 1 + np.count_nonzero(~same, axis=1)
        return np.asarray((groups <= max_groups) & (changes <= 0.01 * self._changes_by_chance))

    def _cut_from(self, codes: Rows) -> Flags | bool:
        # With many classes, the cuts between them are no small part of what chance would give.
        spare = self._changes_by_chance - len(self.counts)
        if len(self.counts) > len(self._rows) / 10 or spare <= _MIN_ROWS / 2:
            return False
        return np.asarray(np.count_nonzero(np.diff(codes), axis=1) - (len(self.counts) - 1) <= 0.005 * spare)

    def _in_step_with(self, keys: Floats, codes: Rows) -> Flags | bool:
        """Returns whether the values rank like the target. Ties share a rank, so zeros prove nothing."""
        if self._target.type != "number" or len(self.counts) <= _FEW_VALUES:
            return False
        present, ranks = keys < np.inf, np.zeros(keys.shape)
        np.cumsum(keys[:, 1:] != keys[:, :-1], axis=1, out=ranks[:, 1:])
        ours, theirs = _centred(codes, present), _centred(ranks, present)
        bound = (1 - _NEARLY) * np.vecdot(ours, ours) * np.vecdot(theirs, theirs)
        is_filled = present.sum(axis=1) >= max(_MIN_ROWS, len(self._rows) / 2)
        return np.asarray(is_filled & (np.vecdot(ours, theirs) ** 2 > bound))


def _centred(ranks: NDArray[Any], present: Flags) -> Floats:
    """Returns each row's ranks less their mean, and 0 for a value that is not present."""
    means = ranks.sum(axis=1, where=present) / np.maximum(present.sum(axis=1), 1)
    return np.where(present, ranks - means[:, np.newaxis], 0)


def _formulas(target: str, answers: Floats, names: list[str], numbers: Floats) -> Iterator[Leak]:
    """Yields the sums of columns that give the target, and then the products, as sums of logarithms."""
    while weights := _weights(answers, names, numbers):
        yield _formula(target, weights, "+−")
        unused = [name not in weights for name in names]
        names, numbers = list(compress(names, unused)), numbers[unused]
    if weights := _weights(_logarithm(answers), names, _logarithm(numbers)):
        yield _formula(target, weights, "×÷")


def _logarithm(values: Floats) -> Floats:
    return np.asarray(np.log(np.where(values > 0, values, np.nan)))


def _weights(answers: Floats, names: list[str], numbers: Floats) -> dict[str, float]:
    """Returns the weights of the fewest columns whose weighted sum gives the answers, if any do."""
    taken, complete = _mostly_complete(answers, numbers)
    names = list(compress(names, taken))
    if not names or not np.ptp(answers[complete]):
        return {}
    table = np.vstack([numbers[taken], answers]).compress(complete, axis=1)
    table -= table.mean(axis=1, keepdims=True)
    sizes = np.linalg.norm(table, axis=1)
    table /= np.where(sizes > 0, sizes, 1)[:, np.newaxis]
    closest = np.argsort(-np.abs(table[:-1] @ table[-1]))[: min(_MAX_TERMS, complete.sum() // 5)]
    kept = np.sort(closest[sizes[closest] > 0])
    chosen = table[[*kept, -1]]
    terms, scaled, left = _fewest_terms(chosen @ chosen.T)
    weights = {
        names[index]: float(weight * sizes[-1] / sizes[index])
        for index, weight in zip(kept[terms], scaled, strict=True)
    }
    return weights if left <= (_NEARLY if _are_signs(weights) else _EXACTLY) else {}


def _mostly_complete(answers: Floats, numbers: Floats) -> tuple[Flags, Flags]:
    """Returns as many columns as leave half of the rows complete, and those rows."""
    complete, present = ~np.isnan(answers), ~np.isnan(numbers)
    counts, taken = np.count_nonzero(present, axis=1), np.zeros(len(numbers), bool)
    for index in np.argsort(-counts, kind="stable").tolist():
        if np.count_nonzero(fewer := complete & present[index]) >= max(_MIN_ROWS, len(answers) / 2):
            complete, taken[index] = fewer, True
    return taken, complete


def _fewest_terms(correlations: Floats) -> tuple[list[int], Floats, float]:
    """Fits the last column by the others, and drops the least of them while that costs nothing."""

    def fit(terms: list[int]) -> tuple[Floats, float]:
        weights = np.linalg.lstsq(correlations[np.ix_(terms, terms)], correlations[terms, -1])[0]
        return weights.astype(np.float64), float(1 - weights @ correlations[terms, -1])

    terms = list(range(len(correlations) - 1))
    weights, left = fit(terms)
    allowed = max(2 * left, _EXACTLY / 2)
    while left <= _NEARLY and len(terms) > 1:
        fewer = [term for term in terms if term != terms[np.abs(weights).argmin()]]
        if (trial := fit(fewer))[1] > allowed:
            break
        terms, (weights, left) = fewer, trial
    return terms, weights, left


def _are_signs(weights: dict[str, float]) -> bool:
    return all(abs(abs(weight) - 1) < 0.01 for weight in weights.values())


def _formula(target: str, weights: dict[str, float], signs: str) -> Leak:
    if len(weights) == 1 or not _are_signs(weights) or max(weights.values()) < 0:
        return Leak(tuple(weights), f"`{target}` can be worked out from {listing(weights)}", is_weighted=True)
    first, *others = sorted(weights, key=lambda name: weights[name] < 0)
    rest = "".join(f" {signs[weights[name] < 0]} `{name}`" for name in others)
    return Leak(tuple(weights), f"`{target}` follows from `{first}`{rest}")
