"""One training step as a graph: gather a batch, forward, loss, backward, update."""

from collections.abc import Mapping
from dataclasses import dataclass

from engine import ops
from engine.core.gradients import gradients
from engine.core.graph import Graph, Share
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.kernels.dtypes import FLOAT32, FLOAT64, INT32, INT64, Array
from engine.layers.network import Network
from engine.train.augmentation import Augmenter
from engine.train.examples import Examples, Windows
from engine.train.losses import Loss
from engine.train.optimizers import Step
from engine.train.updating import Updater

Objective = Mapping[str, tuple[Loss, float]]  # a loss and its weight, by output name

LOGGED_STEPS = 512  # The losses are a ring, which the host copies at least this often.


@dataclass(frozen=True)
class Trace:
    graph: Graph
    assignments: list[Tensor]
    activations: dict[str, list[Tensor]]  # by layer path
    changes: dict[str, tuple[Tensor, Tensor, Tensor]]  # by parameter: before, its gradient, after


class _Source:
    """An input or a target, where the backend can reach it."""

    def __init__(self, values: Array | Windows) -> None:
        self.table = Variable.over(values.table if isinstance(values, Windows) else values)
        self._windows = (Variable.over(values.starts), values.length) if isinstance(values, Windows) else None
        self.variables = [self.table, self._windows[0]] if self._windows else [self.table]

    def batch(self, rows: Tensor) -> Tensor:
        if self._windows is not None:
            starts, length = self._windows
            rows = ops.gather(starts, rows).reshape((*rows.shape, 1)) + ops.arange(length)
        return ops.gather(self.table, rows)


class StepGraph:
    """All that changes between steps is a variable, so that a backend can replay many with no help."""

    def __init__(
        self,
        network: Network,
        examples: Examples,
        objective: Objective,
        updater: Updater,
        augmenter: Augmenter | None,
        steps_per_epoch: int,
    ) -> None:
        self.network, self.objective, self.updater, self._augmenter = network, objective, updater, augmenter
        self._inputs = {name: _Source(examples.inputs[name]) for name in network.inputs}
        self._targets = {name: _Source(examples.targets[name]) for name in objective}
        self.order = Variable(examples.row_numbers().shape, INT64, name="order")
        self.rates = Variable((steps_per_epoch,), FLOAT64, name="rates")
        self.momenta = Variable((steps_per_epoch,), FLOAT64, name="momenta")
        self.steps = Variable((), INT64, name="step")
        self.batches = Variable((), INT64, name="batches")  # of this epoch, as are the sums
        self.loss_sum = Variable((), FLOAT64, name="loss_sum")
        self.correct_sum = Variable((), FLOAT64, name="correct_sum")
        self.losses = Variable((LOGGED_STEPS,), FLOAT32, name="losses")
        self.logged = Variable((), INT32, name="logged")  # the next place in `losses`
        self.has_accuracy = False

    @property
    def data(self) -> list[Variable]:
        return [v for source in (*self._inputs.values(), *self._targets.values()) for v in source.variables]

    @property
    def tables(self) -> tuple[dict[str, Variable], dict[str, Variable]]:
        """Of the inputs and of the targets."""
        inputs, targets = (
            {name: each.table for name, each in s.items()} for s in (self._inputs, self._targets)
        )
        return inputs, targets

    def trace(self, seed: int, rows: int, stride: int) -> Trace:
        """A step on `rows` rows, which start `stride` after those of the step before."""
        graph, params = self.new_graph(seed), self.updater.params
        with graph.as_default():
            with graph.name_scope("(batch)"):
                inputs, targets = self.batch(self.row_numbers(stride, rows))
            activations = self.network.activations(*inputs.values())
            outputs = dict(zip(self.network.output_shapes, activations[""], strict=True))
            with graph.name_scope("(loss)"):
                first, *others = (
                    loss(outputs[name], targets[name]) * weight
                    for name, (loss, weight) in self.objective.items()
                )
                total = sum(others, first)
                tallies = self.tally(total, self.accuracy(outputs, targets), rows)
            grads = dict(zip(params, gradients(total, list(params.values())), strict=True))
            before = {name: ops.stop_gradient(param) for name, param in params.items()}
            updates, counters = self.update(grads)
        after = {update.node.inputs[0]: update for update in updates if update.node}
        changes = {
            name: (before[name], grad, after[params[name]])
            for name, grad in grads.items()
            if grad is not None
        }
        return Trace(graph, [*tallies, *updates, *counters], activations, changes)

    def new_graph(self, seed: int, share: Share | None = None) -> Graph:
        graph = Graph(seed)
        graph.step, graph.share = self.steps, share
        return graph

    def row_numbers(self, stride: int, rows: int, first: int = 0) -> Tensor:
        start = self.batches * stride
        return ops.gather(self.order, (start + first if first else start) + ops.arange(rows))

    def batch(self, rows: Tensor) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        inputs = {name: source.batch(rows) for name, source in self._inputs.items()}
        targets = self.targets(rows)
        return self._augmenter(inputs, targets) if self._augmenter else (inputs, targets)

    def targets(self, rows: Tensor) -> dict[str, Tensor]:
        return {name: source.batch(rows) for name, source in self._targets.items()}

    def accuracy(self, outputs: Mapping[str, Tensor], targets: Mapping[str, Tensor]) -> Tensor | None:
        (name, (loss, _)), *others = self.objective.items()
        if others or (correct := loss.correct(outputs[name], targets[name])) is None:
            return None
        self.has_accuracy = True
        return ops.mean(correct.astype(FLOAT64))

    def tally(self, loss: Tensor, accuracy: Tensor | None, rows: int) -> list[Tensor]:
        is_next = ops.equal(ops.arange(LOGGED_STEPS).astype(INT32), self.logged)
        tallies = [
            ops.assign(self.loss_sum, self.loss_sum + loss.astype(FLOAT64) * rows),
            ops.assign(self.losses, ops.where(is_next, loss.astype(FLOAT32), self.losses)),
            ops.assign(self.logged, ops.where(self.logged < LOGGED_STEPS - 1, self.logged + 1, 0)),
        ]
        if accuracy is not None:
            tallies.append(ops.assign(self.correct_sum, self.correct_sum + accuracy * rows))
        return tallies

    def update(self, grads: Mapping[str, Tensor | None]) -> tuple[list[Tensor], list[Tensor]]:
        """The assignments to the weights and the optimizer's state, and those to the counters."""
        count = self.steps + 1
        settings = (ops.gather(table, self.batches) for table in (self.rates, self.momenta))
        updates = self.updater.update(grads, Step(count.astype(FLOAT64), *settings))
        return updates, [ops.assign(self.steps, count), ops.assign(self.batches, self.batches + 1)]
