"""The resumable training loop. A step gathers its own batch, so many run in one call to the backend."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from engine.backends import open_backend
from engine.backends.base import Backend
from engine.core.session import Compiled, Session
from engine.core.variable import Variable
from engine.errors import EngineError
from engine.kernels.dtypes import Array
from engine.layers.network import Network
from engine.layers.standard import StandardLayer
from engine.layers.state import StateError, match_states
from engine.train.augmentation import Augmenter
from engine.train.examples import Examples
from engine.train.freezing import frozen_states, set_training_modes
from engine.train.health import LayerHealth, Probe
from engine.train.losses import Loss
from engine.train.optimizers import Optimizer
from engine.train.predictor import Predictor
from engine.train.schedules import Constant, Schedule
from engine.train.step import LOGGED_STEPS, Objective, StepGraph
from engine.train.stopping import EarlyStopping
from engine.train.updating import Clipping, Updater

PROBED_ROWS = 64


class Diverged(EngineError):
    def __init__(self, what: str, epoch: int) -> None:
        advice = "Try a lower learning rate, and check the data for huge or missing values."
        super().__init__(f"Training diverged in epoch {epoch}: {what} no longer finite. {advice}")


@dataclass(frozen=True)
class Progress:
    rows: int  # trained on in this call
    loss: float  # the mean over the epoch so far, as is the accuracy
    accuracy: float | None
    lr: float  # of the last step
    epoch_finished: bool
    losses: Array = field(compare=False)  # of each step of this call


def check_trainable(
    network: Network, loss: Loss | Objective, *, rows: int, batch_size: int, freeze: Sequence[str] = ()
) -> None:
    """Refuses a job that could not train, without running anything."""
    if rows < 1 or batch_size < 1:
        raise EngineError("Training needs at least one row, and a batch size of at least 1.")
    for name, (one, _) in _objective(network, loss).items():
        one.check_output(network.output_shapes[name])
    if next(network.params(), None) is None:
        raise EngineError("The model has nothing to learn. Add a layer with weights, such as Linear.")
    frozen = frozen_states(network, freeze)
    if frozen.issuperset(network.params()):
        raise EngineError('`freeze` leaves nothing to learn. Except a layer from it, as in ["*", "!head"].')
    set_training_modes(network, frozen)
    for path, layer in network.named_layers():
        if isinstance(layer, StandardLayer) and layer.values_per_statistic(min(rows, batch_size)) == 1:
            raise EngineError(
                f"`{path}` ({type(layer).__name__}) needs more than one value for each channel, "
                "but every batch would give it one. Use a larger batch size, or remove the layer."
            )


def _objective(network: Network, loss: Loss | Objective) -> Objective:
    outputs = list(network.output_shapes)
    if isinstance(loss, Loss) and len(outputs) == 1:
        return {outputs[0]: (loss, 1)}
    if isinstance(loss, Loss) or not loss or not set(loss) <= set(outputs):
        raise EngineError(
            f"The model has the outputs {outputs}. Say by name which loss each is trained with."
        )
    return loss


class Trainer:
    """Equal settings give equal bits, however the steps are divided among calls, threads or restarts."""

    def __init__(
        self,
        network: Network,
        examples: Examples,
        *,
        loss: Loss | Objective,
        optimizer: Optimizer,
        batch_size: int = 64,
        seed: int = 0,
        shuffle: bool = True,
        schedule: Schedule | None = None,
        clipping: Clipping | None = None,
        early_stopping: EarlyStopping | None = None,
        freeze: Sequence[str] = (),
        augmenter: Augmenter | None = None,
        device: str | Backend = "auto",
        threads: int | None = None,
    ) -> None:
        self._rows, objective = examples.row_numbers(), _objective(network, loss)
        check_trainable(network, objective, rows=len(self._rows), batch_size=batch_size, freeze=freeze)
        examples.check_inputs(network)
        if set(examples.targets) != set(objective):
            raise EngineError(f"Give a target for each of the outputs {list(objective)}, and no other.")
        for name, (one, _) in objective.items():
            one.check_targets(examples.targets[name], network.output_shapes[name])

        self.network, self._seed, self._shuffle = network, seed, shuffle
        self._schedule, self._early_stopping = schedule or Constant(), early_stopping
        self._batch_size = min(batch_size, len(self._rows))
        self.steps_per_epoch = math.ceil(len(self._rows) / self._batch_size)
        self._session = Session(open_backend(device, threads))
        self.backend = self._session.backend.name
        self.predictor = Predictor(network, self._session)
        self.step = 0

        self._frozen = frozen_states(network, freeze)
        params = {name: param for name, param in network.named_params() if param not in self._frozen}
        updater = Updater(self._schedule.adapt(optimizer), params, clipping)
        self._graph = StepGraph(network, examples, objective, updater, augmenter, self.steps_per_epoch)
        self._plans: dict[int, Compiled] = {}
        self._probe: Probe | None = None
        self._history = np.empty((0, 2))
        self._start_epoch()

    @property
    def epoch(self) -> int:
        """How many have finished."""
        return self.step // self.steps_per_epoch

    def advance(self, max_steps: int) -> Progress:
        """Runs up to `max_steps`, and at least one, but never past the end of an epoch."""
        graph, done = self._graph, self.step % self.steps_per_epoch
        steps = max(1, min(max_steps, self.steps_per_epoch - done))
        seen = min(len(self._rows), (done + steps) * self._batch_size)
        rows = seen - done * self._batch_size
        whole, rest = divmod(rows, self._batch_size)
        runs = [(self._batch_size, min(LOGGED_STEPS, whole - ran)) for ran in range(0, whole, LOGGED_STEPS)]
        losses = np.concatenate([self._run(*run) for run in runs + [(rest, 1)] * bool(rest)])

        loss, accuracy = (
            float(self._session.read(total)) / seen for total in (graph.loss_sum, graph.correct_sum)
        )
        if not math.isfinite(loss):
            raise Diverged("the loss is", self.epoch + 1)
        self.step += steps
        rate, finished = float(graph.rates.storage[done + steps - 1]), seen == len(self._rows)
        if finished:
            self._start_epoch()
        return Progress(rows, loss, accuracy if graph.has_accuracy else None, rate, finished, losses)

    def _run(self, rows: int, steps: int) -> Array:
        self._graph.logged.set_value(0)
        self.compiled(rows).run(times=steps)
        return self._session.read(self._graph.losses)[:steps]

    def health(self) -> list[LayerHealth]:
        """Of a step on the first rows of this epoch, which is not taken. The first call compiles it."""
        if self._probe is None:
            set_training_modes(self.network, self._frozen)
            trace = self._graph.trace(self._seed, min(self._batch_size, PROBED_ROWS), stride=0)
            self._probe = Probe(self._session, self.network, self._graph.updater.params, trace)
        return self._probe.run()

    def observe(self, value: float, higher_is_better: bool = False) -> None:
        """Takes the monitored metric after an epoch, for a plateau schedule and early stopping."""
        self._history = np.vstack([self._history, [value, 1 if higher_is_better else -1]])
        self._plan_rates()

    @property
    def should_stop(self) -> bool:
        return self._early_stopping is not None and self._early_stopping.is_due(self._history)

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
        state = {name: self._session.read(variable) for name, variable in self._saved().items()}
        return state | ({"history": self._history.copy()} if len(self._history) else {})

    def restore(self, state: Mapping[str, Array]) -> None:
        saved, shapes = (
            self._saved(),
            {name: array.shape for name, array in state.items() if name != "history"},
        )
        if not (report := match_states(saved, shapes)).exact:
            raise StateError(report)
        self.step, self._history = int(state["step"]), np.array(state.get("history", ())).reshape(-1, 2)
        self._start_epoch()
        for name, variable in saved.items():
            variable.set_value(state[name])

    def compiled(self, rows: int) -> Compiled:
        """The step for a batch of so many rows. Every such plan works on the same state."""
        if rows not in self._plans:
            set_training_modes(self.network, self._frozen)
            trace = self._graph.trace(self._seed, rows, self._batch_size)
            self._plans[rows] = self._session.compile([], effects=trace.assignments)
        return self._plans[rows]

    def _start_epoch(self) -> None:
        graph, random = self._graph, np.random.default_rng([self._seed % 2**64, self.epoch])
        graph.order.set_value(random.permutation(self._rows) if self._shuffle else self._rows)
        for counter in (graph.batches, graph.loss_sum, graph.correct_sum):
            counter.set_value(0)
        self._plan_rates()

    def _plan_rates(self) -> None:
        steps = self.epoch * self.steps_per_epoch + np.arange(self.steps_per_epoch)
        rates, momenta = self._schedule.table(
            self._graph.updater.optimizer, steps, self.steps_per_epoch, self._history
        )
        self._graph.rates.set_value(rates)
        self._graph.momenta.set_value(momenta)

    def _saved(self) -> dict[str, Variable]:
        graph = self._graph
        slots = [slot for slots in graph.updater.slots.values() for slot in slots.values()]
        return {
            str(v.name): v for v in (graph.steps, graph.batches, graph.loss_sum, graph.correct_sum, *slots)
        }
