"""Converts matrix products."""

import math
import re
from dataclasses import replace

import numpy as np

from engine.formats.onnx_import.call import Call, floats, operator
from engine.formats.onnx_import.errors import Unsupported, require
from engine.formats.onnx_import.operators.arithmetic import combine
from engine.formats.onnx_import.operators.shape import reshaped, transposed
from engine.formats.onnx_import.steps import layer, linear, scale
from engine.formats.onnx_import.values import Known, Rows, Value, leader
from engine.kernels.dtypes import FLOAT32


def swapped(x: Value) -> Value:
    """Returns a value with its last two axes swapped."""
    rank = len(x.shape)
    order = [*range(rank - 2), rank - 1, rank - 2]
    require(rank > 1)
    return transposed(x, order)


def product(call: Call, a: Value, b: Value) -> Value:
    if isinstance(a, Known) and isinstance(b, Known):
        call.folding.spend((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:], b.shape[-1]))
        return Known(np.asarray(a.array @ b.array), a.source or b.source)
    if len(b.shape) == 1:
        y = product(call, a, reshaped(call, b, (*b.shape, 1)))
        return reshaped(call, y, y.shape[:-1])
    if isinstance(a, Rows) and isinstance(b, Known) and len(b.shape) == 2:
        x = floats(a).clear_of([a.rank - 1])
        require(b.array.dtype == FLOAT32, f"has {b.array.dtype} weights, and layers take float32")
        return x.holding(linear(x.link, b.array.T, source=b.source))
    if len(a.shape) == 1:
        y = product(call, reshaped(call, a, (1, *a.shape)), b)
        return reshaped(call, y, (*y.shape[:-2], y.shape[-1]))
    if isinstance(a, Known) and len(a.shape) == 2:
        return swapped(product(call, swapped(b), swapped(a)))
    rank = max(len(a.shape), len(b.shape))
    x = floats(leader([a, b], [rank - 2, rank - 1]))
    return x.holding(layer("MatMul", x.beside(a), x.beside(b)))


def _scaled(call: Call, x: Value, factor: float) -> Value:
    if isinstance(x, Rows):
        return x.holding(scale(x.link, factor))
    if factor == 1:
        return x
    call.folding.spend(x.shape)
    return replace(x, array=x.array * FLOAT32.type(factor))


@operator("MatMul")
def _matmul(call: Call) -> Value:
    return product(call, *call.values())


@operator("Gemm")
def _gemm(call: Call) -> Value:
    a, b = (
        swapped(call.value(which)) if call[f"trans{'AB'[which]}"] else call.value(which) for which in (0, 1)
    )
    y, beta = product(call, a, _scaled(call, b, call["alpha"])), call["beta"]
    if not call.has(2) or beta == 0:
        return y
    c = _scaled(call, call.value(2), beta)
    if isinstance(y, Known) and isinstance(c, Known):
        require(np.broadcast_shapes(y.shape, c.shape) == y.shape)
        call.folding.spend(y.shape)
        return replace(y, array=y.array + c.array)
    if isinstance(y, Rows) and isinstance(c, Known) and y.link.step.kind == "Linear" and y.axis != y.rank - 1:
        step, bias = y.link.step, y.one_row_of(c.array)
        if bias.size == bias.shape[-1] and bias.dtype == FLOAT32:
            bias = np.broadcast_to(bias.reshape(-1), y.shape[-1:])
            return y.holding(linear(step.inputs[0], step.weights["weight"], bias, step.source))
    return combine("Add", y, c)


@operator("Einsum")
def _einsum(call: Call) -> Value:
    """Converts an Einsum of two operands to a matrix product between transposes."""
    refusal = "has an equation that is neither a transpose nor a product of two tensors"
    found = re.fullmatch(r"([a-zA-Z]+(?:,[a-zA-Z]+)?)->([a-zA-Z]*)", call["equation"].replace(" ", ""))
    if found is None:
        raise Unsupported(refusal)
    terms, result, operands = found[1].split(","), found[2], call.values()
    require(all(len(set(term)) == len(term) for term in (*terms, result)), refusal)
    pairs = {
        pair for term, x in zip(terms, operands, strict=True) for pair in zip(term, x.shape, strict=True)
    }
    sizes = dict(pairs)
    require(len(sizes) == len(pairs), refusal)
    shared = [letter for letter in terms[0] if letter in "".join(terms[1:])]
    own = [[letter for letter in term if letter not in shared] for term in terms]
    require({*own[0], *own[-1]} <= set(result) <= sizes.keys(), refusal)
    if len(terms) == 1:
        return transposed(operands[0], [terms[0].index(letter) for letter in result])
    kept, summed = ([letter for letter in shared if (letter in result) == stays] for stays in (True, False))

    # A batch that only the first operand has must stay in front, so the second is broadcast along it.
    leading = [letter for letter in own[0][:1] if kept and letter == terms[0][0]]
    rows = own[0][len(leading) :]

    def matrices(which: int, outer: list[str], *groups: list[str]) -> Value:
        x = transposed(
            operands[which], [terms[which].index(letter) for letter in outer + groups[0] + groups[1]]
        )
        joint = [math.prod(sizes[letter] for letter in group) for group in groups]
        return reshaped(call, x, [*(sizes[letter] for letter in outer), *joint])

    letters = leading + kept + rows + own[1]
    y = product(call, matrices(0, leading + kept, rows, summed), matrices(1, kept, summed, own[1]))
    y = reshaped(call, y, [sizes[letter] for letter in letters])
    return transposed(y, [letters.index(letter) for letter in result])
