"""The resumable training loop. A step gathers its own batch, so many run in one call to the backend."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from engine import ops
from engine.backends import open_backend
from engine.backends.base import Backend
from engine.core.gradients import gradients
from engine.core.graph import Graph
from engine.core.session import Compiled, Session
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.errors import EngineError
from engine.kernels.dtypes import FLOAT64, INT64, Array
from engine.layers.layer import as_outputs
from engine.layers.network import Network
from engine.layers.standard import StandardLayer
from engine.layers.state import StateError, match_states
from engine.train.examples import Examples
from engine.train.losses import Loss
from engine.train.optimizers import Optimizer, Updater
from engine.train.predictor import Predictor


class Diverged(EngineError):
    def __init__(self, what: str, epoch: int) -> None:
        advice = "Try a lower learning rate, and check the data for huge or missing values."
        super().__init__(f"Training diverged in epoch {epoch}: {what} no longer finite. {advice}")


@dataclass(frozen=True)
class Progress:
    rows: int  # trained on in this call
    loss: float  # the mean over the epoch so far, as is the accuracy
    accuracy: float | None
    epoch_finished: bool


def check_trainable(network: Network, loss: Loss, *, rows: int, batch_size: int) -> None:
    """Refuses a job that could not train, without running anything."""
    if rows < 1 or batch_size < 1:
        raise EngineError("Training needs at least one row, and a batch size of at least 1.")
    if len(network.outputs) != 1:
        raise EngineError(f"Training takes one output, but the model has {len(network.outputs)}.")
    if next(network.params(), None) is None:
        raise EngineError("The model has nothing to learn. Add a layer with weights, such as Linear.")
    loss.check_output(network.output_shape())
    for path, layer in network.train().named_layers():
        if isinstance(layer, StandardLayer) and layer.values_per_statistic(min(rows, batch_size)) == 1:
            raise EngineError(
                f"`{path}` ({type(layer).__name__}) needs more than one value for each channel, "
                "but every batch would give it one. Use a larger batch size, or remove the layer."
            )


class Trainer:
    """Equal settings give equal bits, however the steps are divided among calls, threads or restarts."""

    def __init__(
        self,
        network: Network,
        examples: Examples,
        *,
        loss: Loss,
        optimizer: Optimizer,
        batch_size: int = 64,
        seed: int = 0,
        shuffle: bool = True,
        device: str | Backend = "auto",
        threads: int | None = None,
    ) -> None:
        self._rows = examples.row_numbers()
        check_trainable(network, loss, rows=len(self._rows), batch_size=batch_size)
        examples.check_inputs(network)
        if list(examples.targets) != list(network.output_shapes):
            raise EngineError(f"Give a target for the output {list(network.output_shapes)}, and no other.")
        (targets,) = examples.targets.values()
        loss.check_targets(targets, network.output_shape())

        self.network, self._loss, self._seed, self._shuffle = network, loss, seed, shuffle
        self._batch_size = min(batch_size, len(self._rows))
        self.steps_per_epoch = math.ceil(len(self._rows) / self._batch_size)
        self._session = Session(open_backend(device, threads))
        self.backend = self._session.backend.name
        self.predictor = Predictor(network, self._session)
        self.step = 0

        columns = [examples.inputs[name] for name in network.inputs] + [targets]
        self._columns = [Variable.over(array) for array in columns]
        self._updater = Updater(optimizer, dict(network.named_params()))
        self._order = Variable(self._rows.shape, INT64, name="order")
        self._steps = Variable((), INT64, name="step")
        self._cursor = Variable((), INT64, name="cursor")
        self._loss_sum = Variable((), FLOAT64, name="loss_sum")
        self._correct_sum = Variable((), FLOAT64, name="correct_sum")
        self._has_accuracy = False
        self._plans: dict[int, Compiled] = {}
        self._start_epoch()

    @property
    def epoch(self) -> int:
        """How many have finished."""
        return self.step // self.steps_per_epoch

    def advance(self, max_steps: int) -> Progress:
        """Runs up to `max_steps`, and at least one, but never past the end of an epoch."""
        done = self.step % self.steps_per_epoch
        steps = max(1, min(max_steps, self.steps_per_epoch - done))
        seen = min(len(self._rows), (done + steps) * self._batch_size)
        rows = seen - done * self._batch_size
        whole, rest = divmod(rows, self._batch_size)
        if whole:
            self.compiled(self._batch_size).run(times=whole)
        if rest:
            self.compiled(rest).run()

        loss, accuracy = (
            float(self._session.read(total)) / seen for total in (self._loss_sum, self._correct_sum)
        )
        if not math.isfinite(loss):
            raise Diverged("the loss is", self.epoch + 1)
        self.step += steps
        finished = seen == len(self._rows)
        if finished:
            self._start_epoch()
        return Progress(rows, loss, accuracy if self._has_accuracy else None, finished)

    def weights(self) -> dict[str, Array]:
        weights = {
            name: self._session.read(variable) for name, variable in self.network.named_states().items()
        }
        for name, array in weights.items():
            if not np.isfinite(array).all():
                raise Diverged(f"`{name}` is", max(1, math.ceil(self.step / self.steps_per_epoch)))
        return weights

    def state(self) -> dict[str, Array]:
        """With the weights, all that is needed to go on from here."""
        return {name: self._session.read(variable) for name, variable in self._saved().items()}

    def restore(self, state: Mapping[str, Array]) -> None:
        saved = self._saved()
        if not (report := match_states(saved, {name: array.shape for name, array in state.items()})).exact:
            raise StateError(report)
        self.step = int(state["step"])
        self._start_epoch()
        for name, variable in saved.items():
            variable.set_value(state[name])

    def compiled(self, rows: int) -> Compiled:
        """The step for a batch of so many rows. Every such plan works on the same state."""
        if rows not in self._plans:
            graph = Graph(self._seed)
            graph.step = self._steps
            with graph.as_default():
                self._plans[rows] = self._session.compile([], effects=self._trace_step(graph, rows))
        return self._plans[rows]

    def _trace_step(self, graph: Graph, rows: int) -> list[Tensor]:
        with graph.name_scope("(batch)"):
            picked = ops.gather(self._order, self._cursor + ops.arange(rows))
            *inputs, target = (ops.gather(column, picked) for column in self._columns)
        (output,) = as_outputs(self.network.train()(*inputs))
        with graph.name_scope("(loss)"):
            loss = self._loss(output, target)
            effects = [ops.assign(self._loss_sum, self._loss_sum + loss.astype(FLOAT64) * rows)]
            if (correct := self._loss.correct(output, target)) is not None:
                self._has_accuracy = True
                share = ops.mean(correct.astype(FLOAT64))
                effects.append(ops.assign(self._correct_sum, self._correct_sum + share * rows))
        params = self._updater.params
        grads = dict(zip(params, gradients(loss, list(params.values())), strict=True))
        count = self._steps + 1
        effects += self._updater.update(grads, count)
        return [*effects, ops.assign(self._steps, count), ops.assign(self._cursor, self._cursor + rows)]

    def _start_epoch(self) -> None:
        random = np.random.default_rng([self._seed % 2**64, self.epoch])
        self._order.set_value(random.permutation(self._rows) if self._shuffle else self._rows)
        for counter in (self._cursor, self._loss_sum, self._correct_sum):
            counter.set_value(0)

    def _saved(self) -> dict[str, Variable]:
        slots = [slot for slots in self._updater.slots.values() for slot in slots.values()]
        variables = (self._steps, self._cursor, self._loss_sum, self._correct_sum, *slots)
        return {str(variable.name): variable for variable in variables}
