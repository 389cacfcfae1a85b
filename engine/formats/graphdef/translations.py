"""Translates TensorFlow's ops whose axes and shapes are tensors, and so are known only in a run."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from engine.core import reduce
from engine.core.dispatch import tensor
from engine.core.graph import ImplicitGraph
from engine.core.op import Foreign
from engine.core.tensor import Tensor
from engine.kernels.dtypes import INT32, Array
from engine.ops.einsum import matmul
from engine.ops.normalization import softmax

Attributes = Mapping[str, Any]


def _eagerly(function: Callable[..., Tensor]) -> Callable[..., list[Array]]:
    def run(attrs: Attributes, first: Array, *others: Array) -> list[Array]:
        with ImplicitGraph().as_default():
            return [function(attrs, tensor(first), *others).numpy()]

    return run


def _flag(attrs: Attributes, key: str) -> bool:
    return key in attrs and bool(attrs[key].b)


def _reduction(function: Callable[..., Tensor]) -> Callable[..., list[Array]]:
    return _eagerly(lambda attrs, x, axes: function(x, axes.ravel().tolist(), _flag(attrs, "keep_dims")))


def _matmul(attrs: Attributes, a: Tensor, b: Array) -> Tensor:
    return matmul(
        a.transpose() if _flag(attrs, "transpose_a") else a, b.T if _flag(attrs, "transpose_b") else b
    )


Foreign.translations.update(
    {
        "NoOp": lambda attrs: [],
        "Identity": lambda attrs, x: [x],
        "Rank": lambda attrs, x: [np.array(x.ndim, INT32)],
        "Shape": lambda attrs, x: [np.array(x.shape, INT32)],
        "Range": lambda attrs, start, stop, step: [np.arange(start, stop, step, dtype=start.dtype)],
        "Neg": _eagerly(lambda attrs, x: operator.neg(x)),
        "Square": _eagerly(lambda attrs, x: x * x),
        "Softmax": _eagerly(lambda attrs, x: softmax(x)),
        "Reshape": _eagerly(lambda attrs, x, shape: x.reshape(shape.tolist())),
        "MatMul": _eagerly(_matmul),
        "Sum": _reduction(reduce.sum),
        "Mean": _reduction(reduce.mean),
        "Max": _reduction(reduce.max),
    }
)
