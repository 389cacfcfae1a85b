"""One training step as a graph: gather a batch, forward, loss, backward, update."""

from collections.abc import Mapping, Sequence

from engine import ops
from engine.core.gradients import gradients
from engine.core.graph import Graph
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.kernels.dtypes import FLOAT64, INT64
from engine.layers.layer import as_outputs
from engine.layers.network import Network
from engine.train.examples import Examples
from engine.train.losses import Loss
from engine.train.optimizers import Step
from engine.train.updating import Updater

Objective = Mapping[str, tuple[Loss, float]]  # a loss and its weight, by output name


class StepGraph:
    """All that changes between steps is a variable, so that a backend can replay many with no help."""

    def __init__(
        self,
        network: Network,
        examples: Examples,
        objective: Objective,
        updater: Updater,
        steps_per_epoch: int,
    ) -> None:
        self.network, self.objective, self.updater = network, objective, updater
        self._inputs = [Variable.over(examples.inputs[name]) for name in network.inputs]
        self._targets = {name: Variable.over(examples.targets[name]) for name in objective}
        self.order = Variable(examples.row_numbers().shape, INT64, name="order")
        self.rates = Variable((steps_per_epoch,), FLOAT64, name="rates")
        self.momenta = Variable((steps_per_epoch,), FLOAT64, name="momenta")
        self.steps = Variable((), INT64, name="step")
        self.batches = Variable((), INT64, name="batches")  # of this epoch, as are those below
        self.loss_sum = Variable((), FLOAT64, name="loss_sum")
        self.correct_sum = Variable((), FLOAT64, name="correct_sum")
        self.has_accuracy = False

    def trace(self, seed: int, batch_size: int, rows: int) -> list[Tensor]:
        """The assignments of a step on `rows` rows, which are fewer than `batch_size` at an epoch's end."""
        graph = Graph(seed)
        graph.step = self.steps
        with graph.as_default():
            with graph.name_scope("(batch)"):
                picked = ops.gather(self.order, self.batches * batch_size + ops.arange(rows))
                inputs = [ops.gather(column, picked) for column in self._inputs]
                targets = {name: ops.gather(column, picked) for name, column in self._targets.items()}
            outputs = dict(zip(self.network.output_shapes, as_outputs(self.network(*inputs)), strict=True))
            with graph.name_scope("(loss)"):
                loss, tallies = self._score(outputs, targets, rows)
            params = self.updater.params
            grads = dict(zip(params, gradients(loss, list(params.values())), strict=True))
            count = self.steps + 1
            settings = (ops.gather(table, self.batches) for table in (self.rates, self.momenta))
            updates = self.updater.update(grads, Step(count.astype(FLOAT64), *settings))
            return [
                *tallies,
                *updates,
                ops.assign(self.steps, count),
                ops.assign(self.batches, self.batches + 1),
            ]

    def _score(
        self, outputs: Mapping[str, Tensor], targets: Mapping[str, Tensor], rows: int
    ) -> tuple[Tensor, Sequence[Tensor]]:
        first, *others = (
            loss(outputs[name], targets[name]) * weight for name, (loss, weight) in self.objective.items()
        )
        total = sum(others, first)
        tallies = [ops.assign(self.loss_sum, self.loss_sum + total.astype(FLOAT64) * rows)]
        name, (loss, _) = next(iter(self.objective.items()))
        if not others and (correct := loss.correct(outputs[name], targets[name])) is not None:
            self.has_accuracy = True
            tallies.append(
                ops.assign(self.correct_sum, self.correct_sum + ops.mean(correct.astype(FLOAT64)) * rows)
            )
        return total, tallies
