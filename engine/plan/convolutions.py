"""Lowers a convolution to a call of a library, which pads by itself and wants its tensors channels-last."""

import math
from dataclasses import replace

from engine.kernels import expr
from engine.kernels.buffer import Buffer, channels_last
from engine.kernels.dtypes import BFLOAT16, FLOAT32
from engine.kernels.expr import Expr
from engine.kernels.index import grid
from engine.kernels.routines import ConvolutionCall
from engine.plan.program import Program


def hand_over_convolution(program: Program, call: ConvolutionCall, *given: Buffer) -> Buffer | None:
    """None where generated kernels should do it."""
    libraries, work = program.target.libraries, math.prod(call.output) * math.prod(call.weight[1:])
    # With one channel to a group there is no matrix product for a library to be good at.
    is_thin = min(call.weight[1], call.weight[0] // call.groups) == 1
    if not libraries or is_thin or program.time or given[0].dtype != FLOAT32:
        return None
    if not libraries.takes(program.label, work):
        return None
    narrows = libraries.precision == "bf16"
    operands = tuple(expr.load(_staged(program, buffer, narrows), grid(buffer.shape)) for buffer in given)
    index = grid(call.shape_of(call.finds))
    value = Expr("convolve", operands, BFLOAT16 if narrows else FLOAT32, call)
    result = program.compute(index, value, channels_last(len(index)))
    program.kernels[-1] = replace(program.kernels[-1], library=libraries.precision)
    return program.compute(index, expr.widen(expr.load(result, index)), result.order) if narrows else result


def _staged(program: Program, buffer: Buffer, narrows: bool) -> Buffer:
    """A copy that changes nothing is removed later, once layouts are known."""
    key = ("staged", buffer)
    if key not in program.shared:
        index = grid(buffer.shape)
        value = expr.load(buffer, index)
        program.shared[key] = program.compute(
            index, expr.narrow(value) if narrows else value, channels_last(len(index))
        )
    return program.shared[key]
