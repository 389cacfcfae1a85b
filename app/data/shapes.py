"""Finds the shapes of cells, in which each digit but a leading 0 is a 1, and reads digits by them.

Numbers and dates have few shapes. So each rule is asked once for a shape, and its answer serves all cells.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from app.data.cell_arrays import MAX_PADDED, CellArray, Distinct, byte_rows, distinct, is_padded
from app.data.dataset import Floats
from app.data.spelling import DecimalMark, Quantity, split_unit

T = TypeVar("T")

_LEADING_ZERO = b"\xff"  # UTF-8 never has this byte.
_BEFORE_LEADING_ZEROS = tuple(text.encode() for text in ("\0", "\0-", "\0+", "\0(", "$", "€", "£", "−"))
_SHAPE = bytes.maketrans(b"0123456789" + _LEADING_ZERO, b"1111111111" + b"0")
_DIGIT = re.compile(rb"[01]")
_MAX_DIGITS = 19  # So many fit 64 bits.


def shapes_of(cells: CellArray) -> Distinct:
    if is_padded(cells):
        # Most digits become 1 here. A 0 stays after whatever may be a sign or a currency, for the rule below.
        rows = byte_rows(cells)
        digits = rows - np.uint8(ord("0"))
        may_lead = np.empty(rows.shape, bool)
        np.less(rows.reshape(-1)[:-1].view(np.int8), ord("."), out=may_lead.reshape(-1)[1:])
        may_lead[:, 0] = True
        changes = (digits < 10) & ~(may_lead & (digits == 0))
        cells = (rows - (digits - np.uint8(1)) * changes.view(np.uint8)).view(cells.dtype).reshape(-1)
    texts, codes = distinct(cells)
    marked = "\0".join(["", *texts]).encode()
    for before in _BEFORE_LEADING_ZEROS:
        marked = marked.replace(before + b"0", before + _LEADING_ZERO)
    index: dict[str, int] = {}
    ranks = [index.setdefault(each, len(index)) for each in marked.translate(_SHAPE).decode().split("\0")[1:]]
    return Distinct(list(index), np.array(ranks, np.min_scalar_type(len(ranks))).take(codes))


def with_hidden_zero(shape: str) -> str:
    """Returns the shape with 0 as its first digit if it would hide that, as after `CHF `, or else as is."""
    before, digit, after = shape.partition("1")
    is_shown = "0" in before or f"\0{before}".encode().endswith(_BEFORE_LEADING_ZEROS)
    return f"{before}0{after}" if digit and not is_shown else shape


def by_shape(rule: Callable[[str], T]) -> Callable[[str], T]:
    """Returns a rule that remembers its answers for short shapes, which recur from column to column."""
    remembered = lru_cache(maxsize=1 << 12)(rule)
    return lambda shape: remembered(shape) if len(shape) <= MAX_PADDED else rule(shape)


@lru_cache(maxsize=1 << 12)
def digit_weights(shape: str, start: int = 0, stop: int | None = None) -> NDArray[np.uint64]:
    """Returns what each byte counts for, if the digits in a stretch of the shape make one whole number."""
    offset, weights = len(shape[:start].encode()), np.zeros(MAX_PADDED, np.uint64)
    places = [offset + digit.start() for digit in _DIGIT.finditer(shape[start:stop].encode())]
    weights[places] = [10**power for power in reversed(range(len(places)))]
    return weights


def whole_numbers(
    cells: CellArray, codes: NDArray[Any], weights: Iterable[NDArray[np.uint64]]
) -> NDArray[Any]:
    """Returns a number for each padded cell, by the `digit_weights` of its shape."""
    table = np.array(list(weights))
    used = np.flatnonzero(table.any(axis=0))
    span = slice(used[0], used[-1] + 1) if len(used) else slice(0, 0)
    digits = byte_rows(cells) & np.uint8(15)
    return np.asarray(np.einsum("ij,ij->i", digits[:, span], table[:, span].take(codes, axis=0)))


class _Layout(NamedTuple):
    """Says how the digits of one shape make a number. The sign is NaN if they are not to."""

    sign: float = np.nan
    digits: NDArray[np.uint64] = digit_weights("")
    decimals: int = 0
    exponent_sign: int = 0
    exponent: NDArray[np.uint64] = digit_weights("")
    least: int = 0
    """Smaller digits start with a 0 that the shape hides, as in `CHF 0,125`, and so are no thousands."""


def read_numbers(
    cells: CellArray, shapes: Distinct, mark: DecimalMark, is_number: Callable[[str], bool]
) -> Floats:
    """Returns what `quantity_value` gives for cells of the shapes that pass the test, bit for bit.

    It is NaN for the other cells, and for the few that have to be read singly, such as those of 20 digits.
    """
    if not is_padded(cells) or not len(cells):
        return np.full(len(cells), np.nan)
    layouts = (_layout(shape, mark) if is_number(shape) else _Layout() for shape in shapes.texts)
    signs, digits, decimals, exponent_signs, exponents, least = zip(*layouts, strict=True)
    codes = shapes.codes.astype(np.intp)
    powers = -np.array(decimals).take(codes)
    if any(exponent_signs):
        powers += np.take(exponent_signs, codes) * whole_numbers(cells, codes, exponents).astype(np.int64)
    wholes = whole_numbers(cells, codes, digits)
    values = _scaled(wholes, powers, np.float64)
    if len(long := np.flatnonzero(np.isnan(values))):
        wide = _scaled(wholes[long], powers[long], np.longdouble)
        near = wide.astype(np.float64)
        # Rounding twice gives what rounding once does, unless the first ends halfway between two floats.
        mirrored = 2 * wide - near
        values[long] = np.where((wide != near) & (mirrored.astype(np.float64) == mirrored), np.nan, near)
    if any(least):
        values[wholes < np.array(least, np.uint64).take(codes)] = np.nan
    return np.asarray(values * np.take(signs, codes))


@lru_cache(maxsize=1 << 12)
def _layout(shape: str, mark: DecimalMark) -> _Layout:
    number, unit = split_unit(shape) or Quantity("", "")
    bare = number.removeprefix("-")
    mantissa, _, exponent = bare.lower().partition("e")
    start, count = shape.find(bare), len(_DIGIT.findall(mantissa.encode()))
    if not bare or start < 0 or len(exponent) > 4 or (exponent and unit == "%"):
        return _Layout()
    # The 0 of 0.25 adds nothing, and must not make a number too long.
    middle, skipped = start + len(mantissa), int(mantissa.startswith("0"))
    if count - skipped > _MAX_DIGITS:
        return _Layout()
    return _Layout(
        1 if bare == number else -1,
        digit_weights(shape, start + skipped, middle),
        len(mantissa.partition(mark)[2]) + (2 if unit == "%" else 0),
        -1 if "-" in exponent else int(bool(exponent)),
        digit_weights(shape, middle, start + len(bare)),
        10 ** (count - 1) if re.search("[^01]", mantissa.partition(mark)[0]) else 0,
    )


def _scaled(wholes: NDArray[np.uint64], powers: NDArray[np.int64], kind: Any) -> NDArray[Any]:
    """Returns each number times its power of ten, rounded once. It is NaN unless both are exact."""
    bits, tens = _exact_tens(kind)
    values, factors = wholes.astype(kind), tens.take(np.abs(powers), mode="clip")
    values = (
        np.where(powers > 0, values * factors, values / factors) if powers.max() > 0 else values / factors
    )
    values[wholes > np.uint64((1 << bits) - 1)] = np.nan
    return np.asarray(values)


@lru_cache
def _exact_tens(kind: Any) -> tuple[int, NDArray[Any]]:
    """Returns how many bits of a whole number a type keeps, and the powers of ten that it does, then NaN."""
    # Only the formats of IEEE 754 are known to round correctly.
    bits = {63: 64, 112: 64}.get(np.finfo(kind).nmant, 53)
    return bits, np.array(
        [*(kind(np.uint64(5**n)) * 2**n for n in range(28) if 5**n >> bits == 0), np.nan], kind
    )
