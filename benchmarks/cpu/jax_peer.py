"""Training in JAX with Optax's Adam, where the compiled step also gathers its batch."""

import itertools
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import optax

from benchmarks.cpu.cases import CASES
from benchmarks.cpu.jax_models import MODELS
from engine.kernels.dtypes import Array
from engine.train import Examples, Predictor

FLOPS_PER_CALL = 1e10  # Calling then costs next to nothing, and a turn still ends on time.
MAX_STEPS_PER_CALL = 200


def steps_of(name: str) -> Iterator[int]:
    """Trains for ever, and yields how many steps each call has taken.

    Many steps in one `lax.scan` spare the calls, but XLA runs some models more slowly inside a loop. So both
    ways are tried, and the faster goes on.
    """
    case, model = CASES[name], MODELS[name]
    network = case.network()
    inputs, targets = case.data(network, case.steps_per_epoch * case.batch_size)
    (given,) = inputs.values()
    weights = {key: _stored(key, values) for key, values in network.get_states().items() if values.ndim}
    table, labels = jax.device_put((np.moveaxis(given, 1, -1) if given.ndim == 4 else given, targets))
    first = Examples({key: values[:2] for key, values in inputs.items()}, {})
    (ours,) = Predictor(network, "numpy").run(first, 2).values()
    np.testing.assert_allclose(model(weights, table[:2], None), ours, 1e-3, 1e-4, err_msg="Another network")

    adam = optax.adam(1e-3)

    def train(state: Any, batches: Any, table: Any, labels: Any) -> Any:
        def step(state: Any, rows: Any) -> Any:
            def loss(weights: Any) -> Any:
                scores = model(weights, table[rows], jax.random.key(state[1][0].count))
                return optax.softmax_cross_entropy_with_integer_labels(scores, labels[rows]).mean()

            value, gradients = jax.value_and_grad(loss)(state[0])
            updates, moments = adam.update(gradients, state[1])
            return (optax.apply_updates(state[0], updates), moments), value

        return step(state, batches[0]) if len(batches) == 1 else jax.lax.scan(step, state, batches)

    def calls(count: int) -> Iterator[int]:
        compiled, state = jax.jit(train, donate_argnums=0), jax.device_put((weights, adam.init(weights)))
        for epoch in itertools.count():
            order = np.random.default_rng(epoch).permutation(len(targets)).reshape(-1, case.batch_size)
            for start in range(0, len(order) - count + 1, count):
                state, losses = compiled(state, order[start : start + count], table, labels)
                losses.block_until_ready()
                yield count

    many = min(MAX_STEPS_PER_CALL, case.steps_per_epoch, FLOPS_PER_CALL // case.flops_per_step)
    return min(map(calls, {1, max(1, int(many))}), key=_seconds_per_step)


def _stored(name: str, values: Array) -> Array:
    """Returns a weight with its output axis last. An embedding has it so already."""
    if values.ndim == 4:
        return values.transpose(2, 3, 1, 0)
    return values if name == "embed.weight" else values.T


def _seconds_per_step(calls: Iterator[int]) -> float:
    next(calls)
    start = time.perf_counter()
    steps = next(calls) + next(calls)
    return (time.perf_counter() - start) / steps
