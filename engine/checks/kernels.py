"""Checks every kind of kernel, with its gradients, at odd sizes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from engine import ops
from engine.backends.base import Backend
from engine.backends.numpy import NumpyBackend
from engine.checks.comparison import require_no_fallback, worst_difference
from engine.core.gradients import gradients
from engine.core.graph import Graph
from engine.core.session import Session
from engine.core.tensor import Tensor
from engine.kernels.dtypes import Shape
from engine.ops.convolution import convolution
from engine.ops.normalization import standardize
from engine.ops.pooling import max_pool
from engine.ops.windows import Window

STRIDED, OVERLAPPING = (Window(3, 2, 1, 1, 1), Window(2, 1, 2, 0, 1)), (Window(3, 2, 1, 1, 1),) * 2
# Like words: a few rows are picked by most, and some by none.
SKEWED_ROWS = np.random.default_rng(0).geometric(0.2, (37, 131)).clip(max=40)


def _batch_norm(x: Tensor) -> Tensor:
    """Normalises channels-last values that are far from zero, as after a convolution with a large bias."""
    return ops.relu(standardize(max_pool(x, (Window(1),) * 2) + 30, (0, 2, 3), 1e-5)[0])


def _recur(start: Tensor, steps: Tensor, weight: Tensor) -> Tensor:
    def step(state: Tensor, x: Tensor, weight: Tensor) -> list[Tensor]:
        return [ops.tanh(ops.linear(state, weight) * 0.2 + x)] * 2

    return ops.scan(step, [start], [steps], [weight])[1][0]


# The shapes of the inputs, and a function of them. Its gradients are checked too.
KERNEL_CASES: dict[str, tuple[list[Shape], Callable[..., Tensor]]] = {
    "map": ([(37, 53), (53,)], lambda a, b: ops.relu(a * b) + ops.log(ops.exp(a) + 1) / ops.sqrt(b * b + 1)),
    "map of vectors": ([(130, 516), (516,), (130, 1)], lambda a, b, c: ops.tanh(a * b + c)),
    "map that transposes": ([(5, 19, 23)], lambda a: a.transpose((2, 0, 1)).reshape((19, -1))),
    "map of random numbers": ([(33, 65)], lambda a: ops.where(ops.random_uniform(a.shape) < 0.3, 0, a)),
    "reduction of rows": ([(67, 301)], lambda a: ops.log_softmax(a)),
    "reduction in segments": ([(13, 5, 17, 19)], lambda a: standardize(a, (0, 2, 3), 1e-5)[0]),
    "reduction that writes its rows": ([(19, 77), (77,)], lambda a, b: ops.softmax(a * b)),
    "reduction that writes long rows": ([(3, 2500)], lambda a: standardize(a, (1,), 1e-5)[0]),
    "reduction of a batch": ([(9, 11, 17, 19)], _batch_norm),
    "reduction of columns": ([(1500, 37)], lambda a: a - ops.mean(a, 0)),
    "reduction of all": ([(41, 67)], lambda a: a / ops.max(a)),
    "reduction of windows": ([(3, 7, 11, 13)], lambda a: max_pool(a, OVERLAPPING)),
    "contraction": ([(67, 131), (45, 131)], ops.linear),
    "contraction with an epilogue": (
        [(33, 70), (41, 70), (41,)],
        lambda *given: ops.relu(ops.linear(*given)),
    ),
    "contraction, thin": ([(1, 77), (3, 77)], ops.linear),
    "contraction, batched": ([(3, 2, 17, 9), (3, 2, 9, 21)], ops.matmul),
    "contraction of windows": ([(5, 11, 13, 10), (19, 11, 3, 2)], lambda x, w: convolution(x, w, STRIDED)),
    "contraction of even windows": (
        [(3, 6, 9, 8), (10, 3, 3, 3)],
        lambda x, w: convolution(x, w, OVERLAPPING, 2),
    ),
    "contraction in groups": ([(3, 6, 9, 8), (6, 1, 3, 2)], lambda x, w: convolution(x, w, STRIDED, 6)),
    "scatter": ([(9, 37)], lambda table: ops.gather(table, ops.constant([[8, 0, 3], [3, 3, 1]]))),
    "scatter of many": ([(41, 5)], lambda table: ops.gather(table, ops.constant(SKEWED_ROWS))),
    "loop": ([(9, 17), (6, 9, 17), (17, 17)], _recur),
    "gather": (
        [(4, 7)],
        lambda a: a * ops.gather(ops.constant(np.eye(9, 7), "float32"), ops.constant([8, 0, 3, 3])),
    ),
}


def check_kernels(name: str, backend: Backend) -> dict[str, Any]:
    shapes, function = KERNEL_CASES[name]
    random = np.random.default_rng(0)
    with Graph().as_default():
        feeds = {ops.placeholder(shape): random.standard_normal(shape) for shape in shapes}
        value = function(*feeds)
        weights = ops.constant(random.standard_normal(value.shape), "float32")
        outputs = [value, *filter(None, gradients(ops.sum(value * weights), list(feeds)))]
    ours, reference = (Session(b).compile(outputs, list(feeds)).run(feeds) for b in (backend, NumpyBackend()))
    names = ["the value", *(f"gradient {number}" for number in range(len(outputs) - 1))]
    require_no_fallback(backend)
    found, wanted = (dict(zip(names, values, strict=True)) for values in (ours, reference))
    return {"difference": worst_difference(found, wanted, 1e-4)}
