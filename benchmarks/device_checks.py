"""Checks of a backend against the NumPy reference: every kind of kernel, then whole training steps."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from benchmarks.workloads import BINDINGS, build, document, random_data, trainer_for
from engine import Graph, Tensor, gradients, ops
from engine.backends.base import Backend
from engine.backends.numpy import NumpyBackend
from engine.core.session import Session
from engine.kernels.dtypes import Array, Shape
from engine.ops.convolution import convolution
from engine.ops.normalization import standardize
from engine.ops.pooling import max_pool
from engine.ops.windows import Window

STRIDED, OVERLAPPING = (Window(3, 2, 1, 1, 1), Window(2, 1, 2, 0, 1)), (Window(3, 2, 1, 1, 1),) * 2


def _recur(start: Tensor, steps: Tensor, weight: Tensor) -> Tensor:
    def step(state: Tensor, x: Tensor, weight: Tensor) -> list[Tensor]:
        return [ops.tanh(ops.linear(state, weight) * 0.2 + x)] * 2

    return ops.scan(step, [start], [steps], [weight])[1][0]


# The shapes of the inputs, and a function of them. Its gradients are checked too.
KERNEL_CASES: dict[str, tuple[list[Shape], Callable[..., Tensor]]] = {
    "map": ([(37, 53), (53,)], lambda a, b: ops.relu(a * b) + ops.log(ops.exp(a) + 1) / ops.sqrt(b * b + 1)),
    "map that transposes": ([(5, 19, 23)], lambda a: a.transpose((2, 0, 1)).reshape((19, -1))),
    "map of random numbers": ([(33, 65)], lambda a: ops.where(ops.random_uniform(a.shape) < 0.3, 0, a)),
    "reduction of rows": ([(67, 301)], lambda a: ops.log_softmax(a)),
    "reduction in pieces": ([(13, 5, 17, 19)], lambda a: standardize(a, (0, 2, 3), 1e-5)[0]),
    "reduction of windows": ([(3, 7, 11, 13)], lambda a: max_pool(a, OVERLAPPING)),
    "contraction": ([(67, 131), (45, 131)], ops.linear),
    "contraction, thin": ([(1, 77), (3, 77)], ops.linear),
    "contraction, batched": ([(3, 2, 17, 9), (3, 2, 9, 21)], ops.matmul),
    "contraction of windows": ([(5, 11, 13, 10), (19, 11, 3, 2)], lambda x, w: convolution(x, w, STRIDED)),
    "contraction in groups": ([(3, 6, 9, 8), (6, 1, 3, 2)], lambda x, w: convolution(x, w, STRIDED, 6)),
    "scatter": ([(9, 37)], lambda table: ops.gather(table, ops.constant([[8, 0, 3], [3, 3, 1]]))),
    "loop": ([(9, 17), (6, 9, 17), (17, 17)], _recur),
    "gather": (
        [(4, 7)],
        lambda a: a * ops.gather(ops.constant(np.eye(9, 7), "float32"), ops.constant([8, 0, 3, 3])),
    ),
}
# A document, and the batch size to train it at.
TRAINING_CASES = {"mlp-small": 13, "cnn": 5, "resnet20": 4, "lstm": 3, "transformer": 2, "text": 5}


def difference(ours: Array, reference: Array) -> float:
    """‖ours − reference‖ / ‖reference‖, or 0 where it is under 1e-6 an element. A NaN gives infinity."""
    distance = float(np.linalg.norm(ours.astype(np.float64) - reference))
    if distance <= 1e-6 * np.sqrt(ours.size):
        return 0.0
    return distance / max(float(np.linalg.norm(reference)), 1e-30) if np.isfinite(distance) else np.inf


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
    return _compare(dict(zip(names, ours, strict=True)), dict(zip(names, reference, strict=True)), 1e-4)


def check_training(name: str, backend: Backend) -> dict[str, Any]:
    """Three steps of SGD, the last one short."""
    batch_size, weights = TRAINING_CASES[name], []
    for device in (backend, NumpyBackend()):
        network = build(document(name), BINDINGS.get(name))
        trainer = trainer_for(
            network, random_data(network, 3 * batch_size - 1), batch_size, device, type="SGD", lr=1e-4
        )
        before = trainer.weights()
        trainer.advance(3)
        weights.append(trainer.weights())
    # Small steps would pass even if nothing moved, so their directions are compared as well.
    ours, reference = (
        np.concatenate([(after[key] - before[key]).ravel() for key, _ in network.named_params()])
        for after in weights
    )
    moved = _compare({"the change in the weights": ours}, {"the change in the weights": reference}, 5e-2)
    return {**_compare(weights[0], weights[1], 1e-3), "change": moved["difference"]}


def _compare(ours: Mapping[str, Array], reference: Mapping[str, Array], tolerance: float) -> dict[str, Any]:
    worst, name = max((difference(ours[name], reference[name]), name) for name in reference)
    if worst > tolerance:
        raise AssertionError(f"{name} differs from the reference by {worst:.2e}, past {tolerance:.0e}")
    return {"difference": worst}
