"""Converts the ops on the bits of whole numbers, which are spread along a new last axis."""

from collections.abc import Callable

import numpy as np

from engine.formats.onnx_import.call import Call, operator
from engine.formats.onnx_import.errors import require
from engine.formats.onnx_import.operators.arithmetic import real_power
from engine.formats.onnx_import.operators.constants import folded, is_foldable
from engine.formats.onnx_import.operators.gathering import take_along
from engine.formats.onnx_import.operators.terms import Term
from engine.formats.onnx_import.values import Known, Value
from engine.kernels.dtypes import INT64

POWERS_OF_TWO = (np.uint64(1) << np.arange(64, dtype=np.uint64)).view(INT64)  # the last is negative
EXPONENT_BITS = 6  # 2⁶⁴ fits no type
MAX_ROOT_DEGREE = 32  # of a whole number above 1, that can be whole itself
ROUNDING = 1e-13  # of a power in float64, at most
LOGIC: dict[str, Callable[[Term, Term], Term]] = {
    "BitwiseAnd": lambda a, b: a * b,
    "BitwiseOr": lambda a, b: a + b - a * b,
    "BitwiseXor": lambda a, b: a + b - a * b * 2,
}


def _bits(x: Term, width: int) -> Term:
    """Returns the bits, lowest first. A product wraps, so each power of two moves one bit to the sign."""
    return (x.unsqueezed(-1) * POWERS_OF_TWO[::-1][:width] < 0).whole()


def _number(bits: Term, is_signed: bool) -> Term:
    width = bits.shape[-1]
    worth = POWERS_OF_TWO[:width].copy()
    worth[-1:] *= -1 if is_signed else 1
    if width <= 32:
        return (bits * worth).reduced("Sum", -1)
    # Each half is exact even in a runtime that sums the export's whole numbers in float64.
    halves = (bits * worth).reshaped(*bits.shape[:-1], 2, 32).reduced("Sum", -1)
    return halves.at(-1, 0) + halves.at(-1, 1)


def _shifted(x: Term, by: Term, width: int, is_signed: bool) -> Term:
    """Returns shifted bits. A count that is negative or past the width moves every bit out."""
    require(x.call["direction"] in ("LEFT", "RIGHT"))
    is_left, rank = x.call["direction"] == "LEFT", max(x.rank, by.rank)
    x, by = (each.reshaped(*[1] * (rank - each.rank), *each.shape) for each in (x, by))
    by = by.unless(by < 0, width).op("Min", width).unsqueezed(-1)
    origins = (-by if is_left else by) + by.counting(width)
    inside = origins.clipped(0, width - 1)
    bits = take_along(_bits(x, width), inside, -1)
    return bits if is_signed and not is_left else bits.where(inside.equals(origins), 0)


@operator(*LOGIC, "BitwiseNot", "BitShift")
def _bitwise(call: Call) -> Value:
    dtype = call.value().file_dtype
    require(dtype.kind in "iu" and all(each.file_dtype == dtype for each in call.values()))
    width, is_signed = 8 * dtype.itemsize, dtype.kind == "i"
    x, *others = (Term(call, each).whole() for each in call.values())
    if call.op == "BitwiseNot":
        y = (-1 if is_signed or width == 64 else 2**width - 1) - x
    elif call.op == "BitShift":
        y = _number(_shifted(x, others[0], width, is_signed), is_signed)
    else:
        y = _number(LOGIC[call.op](_bits(x, width), _bits(others[0], width)), is_signed)
    return Known(y.value.array.astype(dtype)) if isinstance(y.value, Known) else y.value


def _whole_power(base: Term, exponent: Term) -> Term:
    """Returns a power by squaring. Past 63 only those of 0, 1 and -1 fit, and these go by the lowest bit."""
    bits = _bits(exponent, EXPONENT_BITS)
    is_long = (exponent < 0).op("Or", exponent > 2**EXPONENT_BITS - 1)
    y, square = base.where(bits.at(-1, 0) > 0, 1), base
    for place in range(1, EXPONENT_BITS):
        if isinstance(exponent.value, Known) and exponent.value.number in range(2**place):
            return y
        square = square * square
        y = y * square.where((bits.at(-1, place) > 0).op("Or", is_long), 1)
    return y.unless((exponent < 0) & (base.op("Abs") > 1), 0)


@operator("Pow")
def _power(call: Call) -> Value:
    """Converts Pow. A whole power that does not fit its type is undefined."""
    if is_foldable(call):
        return folded(call)
    if call.value().dtype.kind == "f":
        return real_power(*call.values())
    base, exponent = Term.given(call).whole(), Term.given(call, 1)
    if exponent.is_whole:
        return _whole_power(base, exponent.whole()).value
    # Every float32 from 2²⁴ up is even.
    exact = _whole_power(base, exponent.clipped(-(2**24), 2**24).whole())
    is_whole = exponent.op("Floor").equals(exponent)
    if isinstance(is_whole.value, Known) and is_whole.value.array.all():
        return exact.value
    y = base.op("Cast", to="float64").op("Pow", exponent.op("Cast", to="float64"))
    # A whole root may come out just short, and would lose 1 with its fraction.
    is_root = (exponent * MAX_ROOT_DEGREE).op("Floor").equals(exponent * MAX_ROOT_DEGREE)
    nearest = y.op("Round")
    is_short = is_root & (nearest - y < y * ROUNDING) & (y < nearest)
    return exact.where(is_whole, nearest.where(is_short, y).whole()).value
