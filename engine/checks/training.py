"""Checks a few training steps of a whole model, on made-up data."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from engine.backends.base import Backend
from engine.backends.numpy import NumpyBackend
from engine.checks.comparison import (
    difference,
    require_identical,
    require_no_fallback,
    worst_difference,
)
from engine.document import Binding, ports, setup
from engine.errors import EngineError
from engine.kernels.dtypes import Array, Shape
from engine.layers.network import Network
from engine.train import Examples, Trainer, make_loss, make_optimizer
from engine.train.first_step_check import LIMITS, Agreement
from engine.train.step import Objective

BATCH_SIZE = 5
RATE = 1e-4
SMALL_INPUTS = {1: (9,), 2: (11, 3), 3: (3, 36, 40)}  # by rank
PYRAMID_INPUT = (3, 64, 96)  # A detector halves its image five times, and doubles it again.


def build(graph: Any, binding: Binding | None = None) -> Network:
    result = setup(graph, binding=binding)
    if result.network is None:
        raise EngineError(result.report.problems[0].message)
    result.network.initialize(0)
    return result.network


def reduced(template: Any) -> Network:
    """Returns a template's network, bound to small inputs of odd sizes."""
    drawn = build(template)
    inputs = {name: SMALL_INPUTS[len(shape)] for name, shape in drawn.input_shapes.items()}
    places = SMALL_INPUTS[3][1:] if len(drawn.output_shape()) == 3 else ()
    if places and (stride := drawn.input_shape()[-1] // drawn.output_shape()[-1]) > 1:
        inputs, places = (
            dict.fromkeys(inputs, PYRAMID_INPUT),
            tuple(side // stride for side in PYRAMID_INPUT[1:]),
        )
    args = {}
    if "future" in inputs:  # A forecast of two targets, with three quantiles of each.
        inputs["future"], places, args = (3, 5), (3,), {"horizon": 3}
    is_per_token = drawn.token_counts and len(drawn.output_shape()) == 2
    outputs = dict.fromkeys(ports(template).outputs, (*SMALL_INPUTS[1], 77) if is_per_token else (6, *places))
    return build(template, Binding(inputs, outputs, dict.fromkeys(inputs, 77), args=args))


def made_up(network: Network, rows: int) -> tuple[Examples, Objective]:
    """Returns random examples: classes for an output that could score some, and numbers for any other."""
    random = np.random.default_rng(0)

    def values(shape: Shape, classes: int | None) -> Array:
        shape = (rows, *shape)
        return random.integers(classes, size=shape) if classes else random.standard_normal(shape, np.float32)

    inputs = {
        name: values(shape, network.token_counts.get(name)).astype(network.inputs[name].dtype, copy=False)
        for name, shape in network.input_shapes.items()
    }
    targets, objective = {}, {}
    for name, shape in network.output_shapes.items():
        classifies = len(shape) == 1 and shape[0] > 1
        targets[name] = values((), shape[0]) if classifies else values(shape, None)
        objective[name] = (make_loss({"type": "CrossEntropyLoss" if classifies else "MSELoss"}), 1.0)
    return Examples(inputs, targets), objective


def trainer_on(network: Network, device: Backend, rows: int, batch_size: int, **optimizer: Any) -> Trainer:
    examples, objective = made_up(network, rows)
    chosen = make_optimizer(optimizer or {"type": "Adam"})
    return Trainer(network, examples, loss=objective, optimizer=chosen, batch_size=batch_size, device=device)


def after_small_steps(
    network: Network, device: Backend, batch_size: int = BATCH_SIZE, kind: Callable[..., Trainer] = Trainer
) -> tuple[dict[str, Array], Array]:
    """Returns the weights and their change after three steps of SGD, the last one short.

    The steps are small, because larger ones turn one flipped ReLU into a different run.
    """
    network.initialize(0)
    examples, objective = made_up(network, 3 * batch_size - 1)
    optimizer = make_optimizer({"type": "SGD", "lr": RATE})
    trainer = kind(
        network, examples, loss=objective, optimizer=optimizer, batch_size=batch_size, device=device
    )
    before = trainer.weights()
    trainer.advance(3)
    after = trainer.weights()
    changes = [after[name] - before[name] for name, _ in network.named_params()]
    # In the gradient's units, or all of it could be smaller than what counts as no difference.
    return after, np.concatenate(changes, None) / RATE


def check_training(network: Network, backend: Backend, batch_size: int = BATCH_SIZE) -> dict[str, Any]:
    """Compares the weights and their change with the reference's, after three small steps."""
    trained = partial(after_small_steps, network, batch_size=batch_size)
    (weights, change), (wanted, wanted_change) = trained(backend), trained(NumpyBackend())
    require_no_fallback(backend)
    precision, turn = backend.target.precision, 5e-2
    if precision != "fp32":
        cosine = LIMITS[precision].cosine
        if backend.is_accelerator:
            rounding = difference(trained(NumpyBackend(backend.target))[1], wanted_change)
            cosine = LIMITS[precision].allowing_for(Agreement(0, 1 - rounding**2 / 2)).cosine
        turn = math.sqrt(2 - 2 * cosine)  # the distance of two unit vectors
        # A tensor that starts at zero is all change, so the weights are taken together.
        weights, wanted = (
            {"the weights": np.concatenate(list(each.values()), None)} for each in (weights, wanted)
        )
    return {
        "change": worst_difference({"the change": change}, {"the change": wanted_change}, turn),
        "difference": worst_difference(weights, wanted, LIMITS[precision].error),
    }


def check_repeats(
    network: Network, first: Backend, second: Callable[[], Backend], stop: int
) -> dict[str, Any]:
    """Checks that five steps of Adam on `first` equal those on `second`, which is replaced after `stop`."""

    def trainer(backend: Backend) -> Trainer:
        return trainer_on(network, backend, 5 * BATCH_SIZE - 1, BATCH_SIZE)

    network.initialize(0)
    (whole := trainer(first)).advance(5)
    expected = whole.weights()
    require_no_fallback(first)
    network.initialize(0)
    (parted := trainer(backend := second())).advance(stop)
    require_no_fallback(backend)
    if stop < 5:
        network.set_states(parted.weights())
        state, parted = parted.state(), trainer(backend := second())
        parted.restore(state)
        parted.advance(5)
        require_no_fallback(backend)
    require_identical(parted.weights(), expected)
    return {"identical": len(expected)}
