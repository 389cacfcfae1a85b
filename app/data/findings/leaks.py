"""Finds inputs that give the target away. Only a near-exact rule counts: a strong predictor is no leak."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Column, Floats, Rows
from app.errors import listing

_MIN_ROWS = 30
_FEW_VALUES = 10
_MAX_TERMS = 100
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
    numbers = {}
    for column in inputs:
        if cause := answers.given_away_by(column):
            yield Leak((column.name,), cause)
        elif column.type == "number":
            numbers[column.name] = column.values[rows]
    if target.type == "number" and len(answers.counts) > 2:
        yield from _formulas(target.name, target.values[rows], numbers)


class _Answers:
    """Tests single columns against the target in the sampled rows."""

    def __init__(self, target: Column, rows: Rows) -> None:
        self._target, self._rows = target, rows
        _, self._codes, self.counts = np.unique(target.values[rows], return_inverse=True, return_counts=True)
        # How many pairs of neighbours would differ in an order that says nothing.
        self._changes_by_chance = len(rows) * (1 - np.sum((self.counts / len(rows)) ** 2))

    def given_away_by(self, column: Column) -> str | None:
        name, target = f"`{column.name}`", f"`{self._target.name}`"
        if self._changes_by_chance < _MIN_ROWS / 2:
            return None
        present = column.present(self._rows)
        if not present.all() and self._settled_by(present, 2):
            return f"Whether {name} is filled in gives {target} away"
        if column.type not in ("number", "category"):
            return None
        values = np.fmin(column.values[self._rows], np.inf)  # Missing values are then equal, and last.
        max_groups = len(values) // 5 if column.type == "category" else 3 * len(self.counts)
        if self._settled_by(values, min(max_groups, len(values) // 5)):
            return f"Each value of {name} goes with one value of {target}"
        if column.type == "number" and self._cut_from(values):
            return f"The range that {name} falls in gives {target} away"
        if column.type == self._target.type == "number" and self._in_step_with(values, present):
            return f"{name} moves in step with {target}, like the same thing in other units"
        return None

    def _settled_by(self, keys: NDArray[Any], max_groups: int) -> bool:
        if len(np.unique(keys)) > max_groups:
            return False
        order = np.argsort(keys, kind="stable")
        keys, codes = keys[order], self._codes[order]
        changes = np.count_nonzero((keys[1:] == keys[:-1]) & (codes[1:] != codes[:-1]))
        return bool(changes <= 0.01 * self._changes_by_chance)

    def _cut_from(self, values: Floats) -> bool:
        if len(self.counts) > len(values) / 10:
            return False
        changes = np.count_nonzero(np.diff(self._codes[np.argsort(values, kind="stable")]))
        # With many classes, the cuts between them are no small part of what chance would give.
        spare = self._changes_by_chance - len(self.counts)
        return bool(spare > _MIN_ROWS / 2 and changes - (len(self.counts) - 1) <= 0.005 * spare)

    def _in_step_with(self, values: Floats, present: NDArray[np.bool_]) -> bool:
        """Returns whether the values rank like the target. Ties share a rank, so zeros prove nothing."""
        if len(self.counts) <= _FEW_VALUES or present.sum() < max(_MIN_ROWS, len(values) / 2):
            return False
        _, ranks = np.unique(values[present], return_inverse=True)
        ours, theirs = _centred(self._codes[present]), _centred(ranks)
        return bool((ours @ theirs) ** 2 > (1 - _NEARLY) * (ours @ ours) * (theirs @ theirs))


def _centred(ranks: NDArray[Any]) -> Floats:
    return np.asarray(ranks - ranks.mean())


def _formulas(target: str, answers: Floats, numbers: dict[str, Floats]) -> Iterator[Leak]:
    """Yields the sums of columns that give the target, and then the products, as sums of logarithms."""
    while weights := _weights(answers, numbers):
        yield _formula(target, weights, "+−")
        numbers = {name: values for name, values in numbers.items() if name not in weights}
    logarithms = {name: _logarithm(values) for name, values in numbers.items()}
    if weights := _weights(_logarithm(answers), logarithms):
        yield _formula(target, weights, "×÷")


def _logarithm(values: Floats) -> Floats:
    return np.asarray(np.log(np.where(values > 0, values, np.nan)))


def _weights(answers: Floats, numbers: dict[str, Floats]) -> dict[str, float]:
    """Returns the weights of the fewest columns whose weighted sum gives the answers, if any do."""
    names, complete = _mostly_complete(answers, numbers)
    if not names or not np.ptp(answers[complete]):
        return {}
    table = np.stack([*(numbers[name][complete] for name in names), answers[complete]])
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


def _mostly_complete(answers: Floats, numbers: dict[str, Floats]) -> tuple[list[str], NDArray[np.bool_]]:
    """Returns as many columns as leave half of the rows complete, and those rows."""
    complete, taken = ~np.isnan(answers), set()
    for name in sorted(numbers, key=lambda name: np.count_nonzero(np.isnan(numbers[name]))):
        fewer = complete & ~np.isnan(numbers[name])
        if np.count_nonzero(fewer) >= max(_MIN_ROWS, len(answers) / 2):
            complete = fewer
            taken.add(name)
    return [name for name in numbers if name in taken], complete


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
