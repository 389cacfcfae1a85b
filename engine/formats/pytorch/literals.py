"""Writes numbers, constant tensors and the initial values of parameters and buffers as source."""

import ast
import math
from typing import Any, Literal

import numpy as np

from engine.core.variable import Variable, filled, glorot, normal, uniform
from engine.formats.op_trace import Unexportable
from engine.formats.pytorch.modules import Argument, TensorConstructor
from engine.kernels.dtypes import FLOAT32, Array, DType
from engine.layers.parameter import Parameter, by_fan_in

MAX_LITERAL_VALUES = 1 << 14
CASTS = {"float32": "float", "float64": "double", "int32": "int", "int64": "long"}
CASTS |= {"uint8": "byte", "bool": "bool"}


def number(value: Any) -> str:
    """Returns a NumPy scalar in the fewest digits that its dtype needs."""
    text = str(np.asarray(value)[()])
    return text.replace("inf", "torch.inf").replace("nan", "torch.nan")


def dtype_argument(dtype: DType | None) -> str:
    return "" if dtype is None or dtype == FLOAT32 else f", dtype=torch.{dtype.name}"


def tensor_literal(value: Array) -> str:
    def nested(part: Array) -> str:
        return f"[{', '.join(map(nested, part))}]" if part.ndim else number(part)

    if value.size > MAX_LITERAL_VALUES:
        raise Unexportable(
            f"holds a constant of {value.size:,} values, too many for source code. "
            "Save it with the weights, through `register_persistent`."
        )
    return f"torch.tensor({nested(value)}{dtype_argument(value.dtype)})"


def state_constructor(state: Variable) -> TensorConstructor:
    """Returns code that starts a tensor as the engine does, unless its initializer is the layer's own."""
    kind: Literal["parameter", "buffer"] = "parameter" if state.trainable else "buffer"
    start, shape, dtype = state.initializer, Argument("shape", state.shape), dtype_argument(state.dtype)
    if isinstance(start, filled):
        values = np.asarray(start.value, state.dtype)
        if (values == values.flat[0]).all() and math.isfinite(values.flat[0]):
            fill = Argument("fill", ast.literal_eval(number(values.flat[0])))
            return TensorConstructor(f"torch.full({{}}, {{}}{dtype})", [shape, fill], kind)
        if state.size <= MAX_LITERAL_VALUES:
            return TensorConstructor(tensor_literal(np.broadcast_to(values, state.shape)), [], kind)
    if start is glorot and state.ndim > 1:
        return TensorConstructor(f"nn.init.xavier_uniform_(torch.empty({{}}{dtype}))", [shape], kind)
    if isinstance(start, normal):
        std = Argument("std", start.deviation)
        return TensorConstructor(f"torch.randn({{}}{dtype}) * {{}}", [shape, std], kind)
    if not isinstance(start, uniform) and not isinstance(state, Parameter):
        return TensorConstructor(f"torch.zeros({{}}{dtype})", [shape], kind)
    bound = float(f"{(start if isinstance(start, uniform) else by_fan_in(state.shape)).bound:.6g}")
    code = f"(2 * torch.rand({{}}{dtype}) - 1) * {{}}"
    return TensorConstructor(code, [shape, Argument("bound", bound)], kind)
