"""Expands the transcendental functions of float32 into arithmetic that vectorises."""

import math
from collections.abc import Callable, Sequence

from engine.kernels import expr
from engine.kernels.dtypes import FLOAT32, INT32, DType
from engine.kernels.expr import Expr, select

# ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
LN2_HIGH = 355 / 512
LN2_LOW = math.log(2) - LN2_HIGH
ROUNDING_MAGIC = 1.5 * 2**23  # adding it leaves a float's nearest integer in the low bits
# Minimax fits of the relative error: 3e-9 for exp within ±ln 2 / 2, and 2e-8 for tanh(x) / x, in x², up to 9.
EXP_SERIES = (1, 1, 0.4999999341, 0.1666652011, 0.04166839422, 0.008368780575, 0.001381446706)
TANH_NUMERATOR = (1, 0.1338268593, 0.003497456078, 2.063579583e-5, 1.338425357e-8)
TANH_DENOMINATOR = (1, 0.4671600717, 0.02588435487, 3.288514722e-4, 7.790233994e-7)
TANH_EXCEEDS_ONE = 12
# A minimax fit in x², which XLA and Eigen use too. Past its range, erf(x) is within one rounding of ±1.
ERF_NUMERATOR = (1.128379143519, 0.185208322400, 5.09556950624e-2, 3.40829101071e-3, 2.29050658614e-4)
ERF_DENOMINATOR = (
    1,
    0.497469251101,
    0.110985051783,
    1.40704701712e-2,
    1.01796252789e-3,
    2.35479664713e-5,
    -1.17916029544e-7,
)
ERF_SATURATES = 3.8325


def expand(node: Expr) -> Expr:
    spelt = EXPANSIONS.get(node.op) if node.dtype == FLOAT32 else None
    return spelt(*node.args) if spelt else node


def _bits(value: Expr, dtype: DType) -> Expr:
    return Expr("bitcast", (value,), dtype)


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Returns a polynomial of x, whose coefficients start with the constant term."""
    total = expr.const(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _clamp(x: Expr, low: float, high: float) -> Expr:
    """Returns x within bounds. A NaN stays."""
    x = select(x < low, low, x)
    return select(x > high, high, x)


def _exp(x: Expr) -> Expr:
    """Returns eˣ as 2ⁿ⁻¹ · 2 exp(r), with |r| ≤ ln 2 / 2. It is within 2 units in the last place.

    2ⁿ itself would overflow before the result does. A nearly denormal result, under 1.7e-38, is zero.
    """
    x, magic = _clamp(x, -87.5, 89), ROUNDING_MAGIC + 126
    rounded = x * (1 / math.log(2)) + magic
    n = rounded - magic
    doubled = _polynomial(n * -LN2_LOW + (n * -LN2_HIGH + x), [2 * term for term in EXP_SERIES])
    return doubled * _bits(_bits(rounded, INT32) << 23, FLOAT32)


def _log(x: Expr) -> Expr:
    """Returns n · ln 2 + 2 · atanh((m - 1) / (m + 1)), where x = 2ⁿ · m and m is within √2 of 1."""
    lowest = _bits(expr.const(math.sqrt(0.5), FLOAT32), INT32)
    shifted = _bits(x, INT32) - lowest + (127 << 23)
    n = ((shifted >> 23) - 127).cast(FLOAT32)
    m = _bits((shifted & (2**23 - 1)) + lowest, FLOAT32)
    s = (m - 1) / (m + 1)
    ordinary = n * LN2_HIGH + (n * LN2_LOW + s * _polynomial(s * s, [2 / (2 * k + 1) for k in range(5)]))
    special = select(x < 0, math.nan, select(x.equals(0), -math.inf, x))
    return select((x > 0) & (x < math.inf), ordinary, special)


def _tanh(x: Expr) -> Expr:
    """Returns tanh(x) to a relative 4e-7, as a ratio of polynomials."""
    x = _clamp(x, -TANH_EXCEEDS_ONE, TANH_EXCEEDS_ONE)
    return _clamp(x * _polynomial(x * x, TANH_NUMERATOR) / _polynomial(x * x, TANH_DENOMINATOR), -1, 1)


def _erf(x: Expr) -> Expr:
    """Returns erf(x) to a relative 5e-7, as a ratio of polynomials. That is quicker than an exponential."""
    ratio = x * _polynomial(x * x, ERF_NUMERATOR) / _polynomial(x * x, ERF_DENOMINATOR)
    return select(x > ERF_SATURATES, 1, select(x < -ERF_SATURATES, -1, ratio))


def _atan(x: Expr) -> Expr:
    """Returns atan(x), by Taylor's series for the angle from the nearest multiple of π/4."""
    size = expr.apply("abs", x)
    is_steep, is_flat = size > math.tan(3 * math.pi / 8), size < math.tan(math.pi / 8)
    rest = select(is_flat, size, select(is_steep, -1, size - 1) / select(is_steep, size, size + 1))
    series = rest * _polynomial(rest * rest, [(-1) ** k / (2 * k + 1) for k in range(9)])
    angle = select(is_flat, series, select(is_steep, series + math.pi / 2, series + math.pi / 4))
    return select(x < 0, 0 - angle, angle)


# Sines and cosines are the C library's, since a large angle needs far more digits of π than a float has.
EXPANSIONS: dict[str, Callable[[Expr], Expr]] = {
    "exp": _exp,
    "log": _log,
    "tanh": _tanh,
    "erf": _erf,
    "atan": _atan,
}
