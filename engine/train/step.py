"""Traces one training step as a graph: gather a batch, forward, loss, backward, update."""

from collections.abc import Mapping
from dataclasses import dataclass

from engine import ops
from engine.core.gradients import gradients
from engine.core.graph import Graph, Share
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.kernels.dtypes import FLOAT32, FLOAT64, INT32, INT64
from engine.layers.network import Network
from engine.ops.slicing import narrow
from engine.train.augmentation import Augmenter
from engine.train.batch_order import BatchShape, Lengths
from engine.train.function_loss import LossFunction, call_loss
from engine.train.losses import Loss
from engine.train.optimizers import Step
from engine.train.sources import BatchSource
from engine.train.terms import loss_activations
from engine.train.weight_update import Updater

Objective = Mapping[str, tuple[Loss, float]]  # a loss and its weight, by output name

LOGGED_STEPS = 512  # The losses are a ring, which the host copies at least this often.


@dataclass(frozen=True)
class Trace:
    graph: Graph
    assignments: list[Tensor]
    activations: dict[str, list[Tensor]]  # by layer path
    changes: dict[str, tuple[Tensor, Tensor, Tensor]]  # by parameter: before, its gradient, after


class StepGraph:
    """Traces steps.

    All that changes between them is a variable, so a backend can replay many with no help.
    """

    def __init__(
        self,
        network: Network,
        source: BatchSource,
        objective: Objective,
        updater: Updater,
        augmenter: Augmenter | None,
        function: LossFunction | None = None,
    ) -> None:
        """A `function` of all the outputs and targets is the loss where the objective is empty."""
        self._function = function
        self.network, self.objective, self.updater, self._augmenter = network, objective, updater, augmenter
        self.source, steps_per_epoch = source, source.order.steps_per_epoch
        self.rates = Variable((steps_per_epoch,), FLOAT64, name="rates")
        self.momenta = Variable((steps_per_epoch,), FLOAT64, name="momenta")
        self.steps = Variable((), INT64, name="step")
        self.batches = Variable((), INT64, name="batches")  # of this epoch, as are the sums
        self.loss_sum = Variable((), FLOAT64, name="loss_sum")
        self.correct_sum = Variable((), FLOAT64, name="correct_sum")
        # Beside terms, each of them and each output's own loss has a curve.
        parts = (*objective, *network.terms) if network.terms else ()
        self.part_sums = {name: Variable((), FLOAT64, name=f"loss_sum:{name}") for name in parts}
        self.losses = Variable((LOGGED_STEPS,), FLOAT32, name="losses")
        self.logged = Variable((), INT32, name="logged")  # the next place in `losses`
        self.has_accuracy = False

    def trace(self, seed: int, shape: BatchShape, stride: int) -> Trace:
        """Traces a step whose rows start `stride` after those of the step before."""
        graph, params = self.new_graph(seed), self.updater.params
        with graph.as_default():
            with graph.name_scope("(batch)"):
                inputs, targets = self.batch(self.row_numbers(stride, shape.rows), shape.lengths)
            activations = self.activations(inputs, targets)
            outputs = dict(zip(self.network.output_shapes, activations[""], strict=True))
            with graph.name_scope("(loss)"):
                total, parts = self.loss(activations, targets)
                tallies = self.tally(total, parts, self.accuracy(outputs, targets), shape.rows)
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

    def row_numbers(self, stride: int, rows: int, first: int | Tensor = 0) -> Tensor:
        start = self.batches * stride
        return ops.gather(self.source.places, (start + first if first else start) + ops.arange(rows))

    def batch(self, rows: Tensor, lengths: Lengths) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        inputs = {name: self.source.inputs[name](rows) for name in self.network.inputs}
        inputs |= {name: narrow(inputs[name], 1, 0, length) for name, length in lengths}
        targets = self.targets(rows)
        return self._augmenter(inputs, targets) if self._augmenter else (inputs, targets)

    def targets(self, rows: Tensor) -> dict[str, Tensor]:
        return {name: self.source.targets[name](rows) for name in self.objective or self.source.targets}

    def activations(
        self, inputs: Mapping[str, Tensor], targets: Mapping[str, Tensor]
    ) -> dict[str, list[Tensor]]:
        """Returns what each layer gives by path, the loss's layers too."""
        found = self.network.activations(*inputs.values())
        return found | loss_activations(self.network, self.objective, found, targets)

    def loss(
        self,
        activations: Mapping[str, list[Tensor]],
        targets: Mapping[str, Tensor],
        whole: Mapping[str, Tensor] | None = None,
        share: float = 1,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Returns the loss of a batch, or that of a `share` of the batch whose targets are `whole`.

        With it come its parts by output or term, before their weights and the share.
        """
        outputs, terms = (
            dict(zip(self.network.output_shapes, activations[""], strict=True)),
            self.network.terms,
        )
        parts = {
            name: loss.of_share(outputs[name], targets[name], whole[name])
            if whole
            else loss(outputs[name], targets[name])
            for name, (loss, _) in self.objective.items()
        }
        parts |= {name: ops.mean(activations[name][0]) for name in terms}
        weights = {name: weight for name, (_, weight) in self.objective.items()}
        weights |= {name: weight for name, weight in terms.items() if weight}
        weighted = [parts[name] * (share * weight) for name, weight in weights.items()]
        if self._function:
            weighted.append(call_loss(self._function, activations[""], list(targets.values())) * share)
        return sum(weighted[1:], weighted[0]), parts

    def accuracy(self, outputs: Mapping[str, Tensor], targets: Mapping[str, Tensor]) -> Tensor | None:
        if len(self.objective) != 1:
            return None
        ((name, (loss, _)),) = self.objective.items()
        if (correct := loss.correct(outputs[name], targets[name])) is None:
            return None
        self.has_accuracy = True
        return ops.mean(correct.astype(FLOAT64))

    def tally(
        self, loss: Tensor, parts: Mapping[str, Tensor], accuracy: Tensor | None, rows: int
    ) -> list[Tensor]:
        is_next = ops.equal(ops.arange(LOGGED_STEPS).astype(INT32), self.logged)
        tallies = [
            ops.assign(self.loss_sum, self.loss_sum + loss.astype(FLOAT64) * rows),
            ops.assign(self.losses, ops.where(is_next, loss.astype(FLOAT32), self.losses)),
            ops.assign(self.logged, ops.where(self.logged < LOGGED_STEPS - 1, self.logged + 1, 0)),
        ]
        for name, total in self.part_sums.items():
            tallies.append(ops.assign(total, total + parts[name].astype(FLOAT64) * rows))
        if accuracy is not None:
            tallies.append(ops.assign(self.correct_sum, self.correct_sum + accuracy * rows))
        return tallies

    def update(self, grads: Mapping[str, Tensor | None]) -> tuple[list[Tensor], list[Tensor]]:
        """Returns the assignments to the weights and the optimizer's state, and those to the counters."""
        count = self.steps + 1
        settings = (ops.gather(table, self.batches) for table in (self.rates, self.momenta))
        updates = self.updater.update(grads, Step(count.astype(FLOAT64), *settings))
        return updates, [ops.assign(self.steps, count), ops.assign(self.batches, self.batches + 1)]
