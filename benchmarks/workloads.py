"""The model documents that are measured, and random data to train them on."""

import json
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from engine.backends.base import Backend
from engine.document import Binding
from engine.kernels.dtypes import Array
from engine.layers.network import Network
from engine.train import Examples, Trainer, make_loss, make_optimizer

MODELS = Path(__file__).with_name("models")
BATCH_SIZES = {
    "mlp-small": 64,
    "mlp-wide": 128,
    "table": 64,
    "cnn": 128,
    "resnet20": 64,
    "resnet18": 32,
    "lstm": 64,
    "transformer": 32,
    "text": 64,
}
# For the documents that take their sizes from data.
BINDINGS = {
    "table": Binding({"features": (30,)}, {"head": 3}),
    "text": Binding({"tokens": (32,)}, {"head": 77}, {"tokens": 4000}),
}


def document(name: str) -> Any:
    return json.loads((MODELS / f"{name}.json").read_bytes())


def random_data(network: Network, rows: int) -> tuple[Array, Array]:
    """Inputs and class labels."""
    random = np.random.default_rng(0)
    shape, tokens = (rows, *network.input_shape()), list(network.token_counts.values())
    inputs = random.integers(tokens[0], size=shape) if tokens else random.standard_normal(shape, np.float32)
    return inputs, random.integers(network.output_shape()[0], size=rows)


def trainer_for(
    network: Network, data: tuple[Array, Array], batch_size: int, device: str | Backend, **optimizer: Any
) -> Trainer:
    (source,), (output,) = network.inputs, network.output_shapes
    return Trainer(
        network,
        Examples({source: data[0]}, {output: data[1]}),
        loss=make_loss({"type": "CrossEntropyLoss"}),
        optimizer=make_optimizer(optimizer or {"type": "Adam"}),
        batch_size=batch_size,
        device=device,
    )


def best_seconds(works: Sequence[Callable[[], object]], rounds: int = 5) -> list[float]:
    """Each one's best round, taken in turns after one round to warm up."""
    times = [[timeit.timeit(work, number=1) for work in works] for _ in range(1 + rounds)]
    return [min(each) for each in zip(*times[1:], strict=True)]
