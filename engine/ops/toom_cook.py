"""Defines the linear maps of Toom-Cook's method, which slides a window by multiplying at six points.

The points are 0, two pairs of opposite sign, and infinity. A pair shares its even and its odd terms.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from engine.kernels.expr import Expr

# Exact in binary, and on either side of 1: they lose a few times less to rounding than 1 and 2.
POINTS = (0, 0.625, -0.625, 1.5, -1.5)
POINT_COUNT = len(POINTS) + 1
Matrix = Sequence[Sequence[float]]  # a row for each point
Block = dict[tuple[int, ...], Expr]  # values by their place along each axis
Map = Callable[[list[Expr]], list[Expr]]


def _vanishing_at(roots: Sequence[float]) -> np.polynomial.Polynomial:
    return np.polynomial.Polynomial.fromroots(roots)


_BASIS = [_vanishing_at([other for other in POINTS if other != point]) for point in POINTS]
FOR_INPUTS: Matrix = [[*each.coef, 0] for each in _BASIS] + [list(_vanishing_at(POINTS).coef)]


def for_outputs(count: int) -> Matrix:
    return [[point**power for power in range(count)] for point in POINTS] + [[0] * (count - 1) + [1]]


def for_taps(count: int) -> Matrix:
    """Returns the map for a window's taps. It does the divisions, since it has the fewest values."""
    scales = [1 / each(point) for each, point in zip(_BASIS, POINTS, strict=True)] + [1]
    return [[value * scale for value in row] for row, scale in zip(for_outputs(count), scales, strict=True)]


def to_points(matrix: Matrix, values: list[Expr]) -> list[Expr]:
    """Returns `matrix · values`."""
    pairs = [[_combine(row[start::2], values[start::2]) for start in (0, 1)] for row in matrix[1:-1:2]]
    signed = [value for even, odd in pairs for value in (even + odd, even - odd)]
    return [_combine(matrix[0], values), *signed, _combine(matrix[-1], values)]


def from_points(matrix: Matrix, values: list[Expr]) -> list[Expr]:
    """Returns `matrixᵀ · values`."""
    pairs, rows = list(zip(values[1:-1:2], values[2:-1:2], strict=True)), [matrix[0], *matrix[1::2]]
    by_parity = [
        [values[0], *itertools.starmap(sign, pairs), values[-1]] for sign in (operator.add, operator.sub)
    ]
    return [_combine(column, by_parity[power % 2]) for power, column in enumerate(zip(*rows, strict=True))]


def along_axes(block: Block, maps: Sequence[Map]) -> Block:
    for axis, apply in enumerate(maps):
        lines: dict[tuple[int, ...], list[Expr]] = {}
        for place, value in sorted(block.items(), key=lambda item: item[0]):
            lines.setdefault(place[:axis] + place[axis + 1 :], []).append(value)
        block = {
            (*others[:axis], number, *others[axis:]): value
            for others, line in lines.items()
            for number, value in enumerate(apply(line))
        }
    return block


def _combine(factors: Sequence[float], values: Sequence[Expr]) -> Expr:
    """Returns a weighted sum. A term with no product goes first, so each other is one multiply-add."""
    terms = sorted(zip(factors, values, strict=True), key=lambda term: term[0] != 1)
    return functools.reduce(operator.add, (value * factor for factor, value in terms if factor))
