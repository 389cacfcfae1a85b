"""Lowers convolutions and attention to calls of cuDNN, with copies that give it the layouts it wants."""

import math
from dataclasses import replace

from engine.kernels import expr
from engine.kernels.buffer import Buffer, Order, View, channels_last
from engine.kernels.dtypes import BFLOAT16, FLOAT32, Precision
from engine.kernels.expr import Expr
from engine.kernels.index import Index, grid
from engine.kernels.kernel import Kernel, Store
from engine.kernels.library_calls import AttentionCall, Call, ConvolutionCall
from engine.plan.program import Program

MAX_HEAD_FEATURES = 128
BF16_PER_LOAD = 8  # cuDNN wants rows of whole 16-byte loads
# Added to a hidden score. Its power is 0, and it is small enough to be scaled with no rounding to speak of.
HIDDEN = -(2.0**15)


def hand_over_convolution(program: Program, call: ConvolutionCall, *given: Buffer) -> Buffer | None:
    """Lowers a convolution to a call of cuDNN, or returns None where generated kernels should do it."""
    libraries, work = program.target.libraries, math.prod(call.output) * math.prod(call.weight[1:])
    # With one channel to a group there is no matrix product for a library to be good at.
    is_thin = min(call.weight[1], call.weight[0] // call.groups) == 1
    if not libraries or is_thin or program.time or given[0].dtype != FLOAT32:
        return None
    if not libraries.takes(program.label, work):
        return None
    order, narrows = channels_last(len(call.image)), libraries.precision == "bf16"
    staged = [_staged(program, buffer, order, narrows) for buffer in given]
    result = program.buffer(call.shape_of(call.finds), staged[0].dtype, order)
    _call(program, call, staged, [result], libraries.precision, program.label)
    return _widened(program, result) if narrows else result


def hand_over_attention(
    program: Program,
    is_causal: bool,
    query: Buffer,
    key: Buffer,
    value: Buffer,
    visible: Buffer | None = None,
) -> Buffer | None:
    """Lowers attention to a call, or returns None to leave it to plain ops. `visible` has any causal mask."""
    libraries, (rows, queries, heads, features), keys = program.target.libraries, query.shape, key.shape[1]
    scores = rows * heads * queries * keys
    if not libraries or libraries.precision != "bf16" or program.time or query.dtype != FLOAT32:
        return None
    if features % BF16_PER_LOAD or features > MAX_HEAD_FEATURES or (visible and keys % BF16_PER_LOAD):
        return None
    if min(queries, keys) == 1 or scores > libraries.max_fused_scores:
        return None
    if not libraries.takes(program.label, scores * features):
        return None
    call = AttentionCall(rows, heads, queries, keys, features, is_causal and not visible, bool(visible))
    given = [_staged(program, buffer, (0, 1, 2, 3), narrows=True) for buffer in (query, key, value)]
    if visible:
        index = grid(call.shape_of("bias"))
        is_seen = expr.load(
            visible, [i if n > 1 else Index() for i, n in zip(index, visible.shape, strict=True)]
        )
        bias = expr.select(is_seen, expr.const(0, FLOAT32), HIDDEN)
        given.append(program.compute(index, expr.narrow(bias), (0, 1, 2, 3)))
    output = program.buffer(query.shape, BFLOAT16, (0, 1, 2, 3))
    log_totals = program.buffer(call.shape_of("log_totals"), FLOAT32, (0, 1, 2, 3))
    forward = _call(program, call, given, [output, log_totals], "bf16", program.label)
    result = _widened(program, output)
    program.calls[result] = forward
    return result


def hand_over_attention_gradient(program: Program, result: Buffer, grad: Buffer) -> list[Buffer] | None:
    """Returns the gradients of the query, the key and the value, if a call gave `result`."""
    if (forward := program.calls.get(result)) is None:
        return None
    value = forward.values[0]
    given = [arg.view.buffer for arg in value.args]
    found = [program.buffer(buffer.shape, BFLOAT16, buffer.order) for buffer in given[:3]]
    given += [*forward.writes, _staged(program, grad, (0, 1, 2, 3), narrows=True)]
    # It has the forward call's label, so that if either is refused, both are planned without cuDNN.
    _call(program, replace(value.detail, is_gradient=True), given, found, "bf16", forward.label)
    return [_widened(program, buffer) for buffer in found]


def _call(
    program: Program, call: Call, given: list[Buffer], found: list[Buffer], precision: Precision, label: str
) -> Kernel:
    operands = tuple(expr.load(buffer, grid(buffer.shape)) for buffer in given)
    stores = (Store(View(b, grid(b.shape)), Expr("call", operands, b.dtype, call)) for b in found)
    program.kernels.append(Kernel(tuple(stores), label, library=precision))
    return program.kernels[-1]


def _staged(program: Program, buffer: Buffer, order: Order, narrows: bool) -> Buffer:
    """Returns a copy in a library's layout. One that changes nothing is removed once layouts are known."""
    if buffer.external and buffer.order == order and not narrows:
        return buffer
    key = ("staged", buffer, order)
    if key not in program.shared:
        index = grid(buffer.shape)
        value = expr.load(buffer, index)
        program.shared[key] = program.compute(index, expr.narrow(value) if narrows else value, order)
    return program.shared[key]


def _widened(program: Program, buffer: Buffer) -> Buffer:
    index = grid(buffer.shape)
    return program.compute(index, expr.widen(expr.load(buffer, index)), buffer.order)
