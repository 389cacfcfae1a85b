"""Every workload by name. `CASES[name].trainer(steps)` gives one in this process, with no server."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from benchmarks.cpu.cliffs import AWKWARD
from benchmarks.workloads import BATCH_SIZES, BINDINGS, document
from engine.backends.base import Backend
from engine.checks.training import build
from engine.document import Binding, setup, templates
from engine.kernels.dtypes import Array
from engine.layers.network import Network
from engine.train import Examples, Trainer, make_loss, make_optimizer

MIN_ROWS, MAX_ROWS = 256, 60_000
MAX_DATA_BYTES = 64e6


@dataclass(frozen=True)
class Case:
    graph: Any
    batch_size: int = 64
    binding: Binding | None = None
    task: Literal["classification", "regression", "segmentation"] = "classification"
    goal: float = 1.0
    """How many times as fast as the fastest peer it should train."""
    flops_per_epoch: float = 60e9
    """Each epoch ends with a checkpoint, so a short one is quick to measure but counts against the job."""

    @property
    def loss(self) -> str:
        return "MSELoss" if self.task == "regression" else "CrossEntropyLoss"

    @cached_property
    def flops_per_step(self) -> float:
        """Of its matrix products. Each is taken three times, but the data needs no gradient."""
        report = setup(self.graph, binding=self.binding).report
        first = next(layer for layer in report.layers if layer.parameters)
        spared = first.multiply_adds if first.type == "Linear" or first.type.startswith("Conv") else 0
        return 2.0 * self.batch_size * (3 * report.multiply_adds - (spared or 0))

    @cached_property
    def steps_per_epoch(self) -> int:
        row_bytes = sum(values.nbytes for values in self.data(self.network(), 1)[0].values())
        max_rows = min(MAX_ROWS, MAX_DATA_BYTES / row_bytes)
        steps = min(max_rows / self.batch_size, self.flops_per_epoch / self.flops_per_step)
        return max(math.ceil(MIN_ROWS / self.batch_size), int(steps))

    def network(self) -> Network:
        return build(self.graph, self.binding)

    def data(self, network: Network, rows: int) -> tuple[dict[str, Array], Array]:
        """Random values for each Input, and targets in which the classes take turns."""
        random, tokens = np.random.default_rng(0), network.token_counts
        inputs = {
            name: random.integers(tokens[name], size=(rows, *shape))
            if name in tokens
            else random.standard_normal((rows, *shape), np.float32)
            for name, shape in network.input_shapes.items()
        }
        classes, *places = network.output_shape()
        if self.task == "regression":
            return inputs, random.standard_normal((rows, classes, *places), np.float32)
        return inputs, np.resize(np.arange(classes), (rows, *places))

    def trainer(self, steps: int, device: str | Backend = "cpu", threads: int | None = None) -> Trainer:
        """With Adam, and an epoch of so many steps."""
        network = self.network()
        inputs, targets = self.data(network, steps * self.batch_size)
        return Trainer(
            network,
            Examples(inputs, dict.fromkeys(network.output_shapes, targets)),
            loss=make_loss({"type": self.loss}),
            optimizer=make_optimizer({"type": "Adam"}),
            batch_size=self.batch_size,
            device=device,
            threads=threads,
        )


SMALL_MODELS = {"mlp-small": 2, "mlp-wide": 1.6, "cnn": 2, "resnet20": 2, "lstm": 1.8, "transformer": 2}
"""Each with its goal."""

# A job takes its classes from its data, and an epoch of resnet18 has too few rows for a thousand.
_BINDINGS = BINDINGS | {"resnet18": Binding(outputs={"fc": MIN_ROWS})}
_TASKS: dict[str, Any] = {
    **dict.fromkeys(("autoencoder", "lstm-forecaster", "temporal-cnn"), "regression"),
    "u-net": "segmentation",
}

MODELS = {
    name: Case(
        document(name), rows, _BINDINGS.get(name), goal=SMALL_MODELS.get(name, 1.1), flops_per_epoch=2e11
    )
    for name, rows in BATCH_SIZES.items()
}
TEMPLATES = {
    each["name"]: Case(each["graph"], task=_TASKS.get(each["name"], "classification"), goal=1.1)
    for each in templates()
    # These train only on series and on boxes, which `benchmarks.forecasts` and `benchmarks.detection` have.
    if each["name"] not in ("forecaster", "detector")
    and each["name"] not in ("vae", "contrastive")  # The peers run exports, which have no terms of the loss.
} | {"resnet-18": MODELS["resnet18"]}  # The same network, and too slow to measure twice.
CLIFFS = {
    **{
        f"{name}-{rows}": replace(MODELS[name], batch_size=rows, goal=1, flops_per_epoch=Case.flops_per_epoch)
        for name, rows in (("mlp-wide", 127), ("mlp-wide", 129), ("cnn", 127), ("cnn", 129), ("lstm", 127))
    },
    **{name: Case(graph) for name, graph in AWKWARD.items()},
}
CASES = MODELS | TEMPLATES | CLIFFS
