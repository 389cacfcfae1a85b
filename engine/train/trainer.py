"""Runs the resumable training loop. A step gathers its own batch, so many run in one call to the backend."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from engine.backends import open_backend
from engine.backends.base import Backend
from engine.collector import collector_paused
from engine.core.session import Compiled, Planned, Session
from engine.core.tensor import Tensor
from engine.core.variable import CopyOrder, Variable
from engine.errors import DeviceMemoryError, EngineError
from engine.kernels.dtypes import Array, Precision
from engine.kernels.plan import Plan
from engine.layers.layer import Layer
from engine.layers.state import StateError, match_states
from engine.train.augmentation import Augmenter
from engine.train.batch_order import BatchOrder, BatchShape, Lengths
from engine.train.binning import cut_bins
from engine.train.early_stopping import EarlyStopping
from engine.train.examples import BATCH_SIZE, Decoded, Examples, TokenWindows
from engine.train.filled_order import FilledOrder
from engine.train.first_step_check import check_first_step, first_rows
from engine.train.freezing import frozen_states, set_training_modes
from engine.train.health import HealthProbe, LayerHealth
from engine.train.layer_network import as_network
from engine.train.length_buckets import USUAL_EPOCHS, BucketedOrder, training_buckets
from engine.train.memory_budget import MIN_ROWS, MemoryNeeds, admit, arena_limit, halve_to_fit
from engine.train.optimizers import Optimizer
from engine.train.param_groups import ParamGroup, groups_by_param
from engine.train.predictor import Predictor, mixes_rows, plan_prediction
from engine.train.schedules import Constant, Schedule
from engine.train.sources import BatchSource, ResidentSource
from engine.train.step import LOGGED_STEPS, StepGraph
from engine.train.streaming import StreamedSource, row_bytes
from engine.train.terms import TermMeter
from engine.train.timing import Timing, mean_timing, timing_of
from engine.train.trainable import AnyLoss, as_objective, check_shares, check_trainable, loss_function
from engine.train.weight_update import Averaging, Clipping, Updater

PROBED_ROWS = 64

_LOWER_THE_RATE = "Try a lower learning rate, and check the data for huge or missing values."


class Diverged(EngineError):
    def __init__(self, what: str, epoch: int, advice: str = _LOWER_THE_RATE) -> None:
        super().__init__(f"Training diverged in epoch {epoch}: {what} no longer finite. {advice}")


def check_finite_terms(parts: Mapping[str, float], terms: Collection[str], epoch: int) -> None:
    """Names a term that is not finite, unless no part of the loss is, when the weights are to blame."""
    broken = [name for name in terms if not math.isfinite(parts[name])]
    if broken and any(map(math.isfinite, parts.values())):
        advice = "Check that its layers take no Log or Sqrt of a value below 0, and do not divide by 0."
        raise Diverged(f"the term `{broken[0]}` is", epoch, advice)


@dataclass(frozen=True)
class Progress:
    step: int  # those taken in all, after this call
    rows: int  # trained on in this call
    loss: float  # the mean over the epoch so far, as is the accuracy
    accuracy: float | None
    lr: float  # of the last step
    epoch_finished: bool
    losses: Array = field(compare=False)  # of each step of this call
    parts: Mapping[str, float] = field(default_factory=dict)  # of `loss` by output and term, before weights


class Trainer:
    """Trains a network, or any other layer.

    Equal settings give equal bits, however calls, threads or restarts divide the steps.
    """

    _replicas = _micro_batches = 1

    def __init__(
        self,
        network: Layer,
        examples: Examples,
        *,
        loss: AnyLoss,
        optimizer: Optimizer,
        batch_size: int = 64,
        seed: int = 0,
        shuffle: bool = True,
        length_buckets: bool = False,
        schedule: Schedule | None = None,
        clipping: Clipping | None = None,
        averaging: Averaging | None = None,
        param_groups: Mapping[str, ParamGroup] | None = None,
        early_stopping: EarlyStopping | None = None,
        freeze: Sequence[str] = (),
        augmenter: Augmenter | None = None,
        device: str | Backend | Session = "auto",
        threads: int | None = None,
        precision: Precision = "fp32",
        prediction_rows: int = BATCH_SIZE,
        epoch_rows: int | None = None,
    ) -> None:
        """With `length_buckets`, shuffled texts are batched by length where that is safe and pays.

        `prediction_rows` is the batch size that `predictor` will be asked for, for a GPU's budget.
        With `epoch_rows`, each epoch is filled up with repeats to so many rows, and then to whole batches.
        """
        self._prediction_rows = prediction_rows
        network, function = as_network(network, examples), loss_function(loss)
        rows, objective = examples.row_numbers(), as_objective(network, loss)
        check_trainable(network, loss, rows=len(rows), batch_size=batch_size, freeze=freeze)
        check_shares(network, min(batch_size, len(rows)), self._replicas, self._micro_batches)
        examples.check_inputs(network)
        if not function and set(examples.targets) != set(objective):
            raise EngineError(f"Give a target for each of the outputs {list(objective)}, and no other.")
        for name, (one, _) in objective.items():
            targets = examples.targets[name]
            checked = targets[rows[:1]] if isinstance(targets, Decoded | TokenWindows) else targets
            one.check_targets(checked, network.output_shapes[name])

        self.network, self._seed = network, seed
        self._schedule, self._early_stopping = schedule or Constant(), early_stopping
        session = device if isinstance(device, Session) else Session(open_backend(device, threads, precision))
        backend = session.backend
        self._session, self.backend, self.notes = session, backend.name, backend.notes
        self.runs_ahead = backend.is_accelerator
        self.step = 0

        self._frozen = frozen_states(network, freeze)
        cut_bins(network, examples, self._frozen)
        params = {name: param for name, param in network.named_params() if param not in self._frozen}
        groups = groups_by_param(network, param_groups or {})
        updater = Updater(self._schedule.adapt(optimizer), params, clipping, averaging, groups)

        self._set_training_modes()
        weights = sum(param.size for param in params.values())
        length_buckets = length_buckets and not network.terms  # A term may count the padding.
        buckets = (
            training_buckets(network, examples, batch_size, weights) if length_buckets and shuffle else None
        )
        self._order_for: Callable[[int], BatchOrder] = (
            partial(FilledOrder, rows, at_least=epoch_rows, buckets=buckets, seed=seed, shuffle=shuffle)
            if epoch_rows
            else partial(BucketedOrder, rows, buckets=buckets, seed=seed)
            if buckets
            else partial(BatchOrder, rows, seed=seed, shuffle=shuffle)
        )
        self._order = self._order_for(batch_size)
        self._batch_size, self.steps_per_epoch = self._order.batch_size, self._order.steps_per_epoch

        def graph_over(source: BatchSource) -> StepGraph:
            return StepGraph(network, source, objective, updater, augmenter, function)

        streamed = partial(StreamedSource, examples, self._order, threads=threads, own_rows=self._own_rows())
        self._graph = graph_over(
            streamed() if examples.is_decoded else ResidentSource(examples, self._order, session)
        )
        if backend.is_accelerator:
            at_once = math.ceil(self._batch_size / self._micro_batches)
            self._check_first_step(
                graph_over(ResidentSource(first_rows(examples, at_once))), examples, at_once
            )
            needs = self._admit(examples)
            room = backend.free_bytes() - sum(needs)
            if backend.arena_bytes != needs.arena_bytes:  # An earlier member of an ensemble has made it.
                backend.reserve(needs.arena_bytes)
            if sum(table.nbytes for table in self._graph.source.tables if not session.holds(table)) > room:
                self._graph = graph_over(streamed(room=room))
        arena_bytes = backend.arena_bytes if backend.is_accelerator else math.inf
        self.predictor = Predictor(
            network,
            self._session,
            arena_bytes=arena_bytes,
            length_buckets=length_buckets,
            passes=USUAL_EPOCHS,
            stand_ins=updater.averages,
            max_rows=self._rows_at_once(self._batch_size) if self._micro_batches > 1 else None,
        )
        self.measure_terms = TermMeter(
            network, objective, session, updater.averages, self._rows_at_once(self._batch_size)
        )
        self._logged = 0
        self._plans: dict[BatchShape, Compiled] = {}
        self._runners: dict[BatchShape, Callable[[int], object]] = {}
        self._probe: tuple[HealthProbe, Compiled] | None = None
        self._history = np.empty((0, 2))
        self._start_epoch()

    @property
    def epoch(self) -> int:
        """Returns the number of epochs that have finished."""
        return self.step // self.steps_per_epoch

    @property
    def shapes(self) -> list[BatchShape]:
        """Returns the shapes of an epoch's batches, the largest first."""
        return list(self._order.step_counts)

    def advance(self, max_steps: int) -> Progress:
        """Runs up to `max_steps`, and at least one, but never past the end of an epoch."""
        return self.start(max_steps)()

    def uncompiled(self, max_steps: int) -> list[BatchShape]:
        """Returns the shapes of batch that the next call would first have to compile."""
        done = self.step % self.steps_per_epoch
        needed = dict(self._graph.source.epoch.between(done, done + max(1, max_steps)))
        return [shape for shape in needed if shape not in self._runners]

    def start(self, max_steps: int) -> Callable[[], Progress]:
        """Starts what `advance` runs. On an accelerator only the returned function waits for the steps."""
        graph, epoch, done = self._graph, self.epoch, self.step % self.steps_per_epoch
        end = done + max(1, min(max_steps, self.steps_per_epoch - done))
        logs = self._run(done, end)
        totals = [self._session.snapshot(total) for total in (graph.loss_sum, graph.correct_sum)]
        part_sums = {name: self._session.snapshot(total) for name, total in graph.part_sums.items()}
        step = self.step = self.step + end - done
        rate = float(graph.rates.storage[end - 1])
        seen_before, seen = map(graph.source.epoch.rows_before, (done, end))
        if finished := end == self.steps_per_epoch:
            self._start_epoch()

        def wait() -> Progress:
            loss, accuracy = (float(total()[0]) / seen for total in totals)
            parts = {name: float(total()[0]) / seen for name, total in part_sums.items()}
            check_finite_terms(parts, self.network.terms, epoch + 1)
            if not math.isfinite(loss):
                raise Diverged("the loss is", epoch + 1)
            losses = np.concatenate([ring()[places] for ring, places in logs])
            rows = seen - seen_before
            return Progress(
                step, rows, loss, accuracy if graph.has_accuracy else None, rate, finished, losses, parts
            )

        return wait

    def _run(self, done: int, end: int) -> list[tuple[Callable[[], Array], Array]]:
        """Runs steps of this epoch. Returns copies of the ring of losses, each with its new places."""
        source, logs = self._graph.source, []
        for first in range(done, end, LOGGED_STEPS):
            last = min(first + LOGGED_STEPS, end)
            for shape, run in source.epoch.between(first, last):
                step = run.start
                while step < run.stop:
                    steps = min(run.stop - step, source.provide(self._session, step))
                    self.runner(*shape)(steps)
                    step += steps
            places = (self._logged + np.arange(last - first)) % LOGGED_STEPS
            logs.append((self._session.snapshot(self._graph.losses), places))
            self._logged += last - first
        return logs

    def health(self) -> list[LayerHealth]:
        """Returns each layer's statistics from a trial step that leaves the weights unchanged.

        The first call compiles that step, on as many rows as fit the training step's arena.
        """
        if self._probe is None:
            self.runner(*self.shapes[0])
            halve_to_fit(
                min(math.ceil(self._batch_size / self._micro_batches), PROBED_ROWS), self._compile_probe
            )
        assert self._probe is not None
        probe, compiled = self._probe
        self._graph.source.provide_first_batch(self._session)
        return probe.figures(compiled.run())

    def _probe_on(self, rows: int) -> HealthProbe:
        self._set_training_modes()
        trace = self._graph.trace(self._seed, BatchShape(rows), stride=0)
        return HealthProbe(self.network, self._graph.updater.params, trace)

    def _compile_probe(self, rows: int) -> None:
        probe, limit = self._probe_on(rows), arena_limit(self._session.backend.arena_bytes, rows)
        self._probe = probe, self._session.compile(probe.outputs, assigns=False, max_arena_bytes=limit)

    def timing(self) -> Timing | None:
        """Returns the mean time of the steps on whole batches, or None where none was timed yet."""
        counts = {shape: n for shape, n in self._order.step_counts.items() if shape.rows == self._batch_size}
        return mean_timing(self.network, [(n, self._timing_of(shape)) for shape, n in counts.items()])

    def _timing_of(self, shape: BatchShape) -> Timing | None:
        compiled = self._plans.get(shape)
        if compiled is None or (kernels := compiled.kernel_times()) is None:
            return None
        return timing_of(self.network, compiled.timed_runs, kernels)

    def observe(self, value: float, higher_is_better: bool = False) -> None:
        """Takes the monitored metric after an epoch, for a plateau schedule and early stopping."""
        self._history = np.vstack([self._history, [value, 1 if higher_is_better else -1]])
        self._plan_rates()

    @property
    def should_stop(self) -> bool:
        if self._early_stopping is None:
            return False
        base = self._graph.updater.optimizer.lr
        judged = self._schedule.history_for_stopping(base, self.steps_per_epoch, self._history)
        return self._early_stopping.is_due(judged)

    def weights(self, *, with_frozen: bool = True, order: CopyOrder = "C") -> dict[str, Array]:
        """Returns the tensors to save, which with `averaging` are the averages."""
        weights = {
            name: self._session.read(self._graph.updater.averages.get(variable, variable), order)
            for name, variable in self.network.named_states().items()
            if with_frozen or variable not in self._frozen
        }
        for name, array in weights.items():
            if not np.isfinite(array).all():
                raise Diverged(f"`{name}` is", max(1, math.ceil(self.step / self.steps_per_epoch)))
        return weights

    def state(self, order: CopyOrder = "C") -> dict[str, Array]:
        """Returns all that is needed to go on from here, besides the weights."""
        state = {name: self._session.read(variable, order) for name, variable in self._saved().items()}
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

    def runner(self, rows: int, lengths: Lengths = ()) -> Callable[[int], object]:
        """Returns what takes a number of steps on batches of this shape. The first call compiles it."""
        if (shape := BatchShape(rows, lengths)) not in self._runners:
            # The longest bucket makes the arena. A plan that came before it would keep a smaller one besides.
            if lengths != (largest := self.shapes[0]).lengths:
                self.runner(*largest)
            self._runners[shape] = self._new_runner(shape)
        return self._runners[shape]

    def _new_runner(self, shape: BatchShape) -> Callable[[int], object]:
        return partial(self.compiled(*shape).run, None)

    def compiled(self, rows: int, lengths: Lengths = ()) -> Compiled:
        """Returns the step for a batch of this shape. Every such plan works on the same state."""
        if (shape := BatchShape(rows, lengths)) not in self._plans:
            self._plans[shape] = self._session.compile([], effects=self._assignments(shape, self._batch_size))
        return self._plans[shape]

    def plan(self, rows: int, lengths: Lengths = ()) -> Plan:
        """Returns what `compiled` would load, without taking its memory."""
        assignments = self._assignments(BatchShape(rows, lengths), self._batch_size)
        return Planned(self._session.backend.target, [], effects=assignments).plan

    def _rows_at_once(self, batch_size: int) -> int:
        """Returns the most rows that pass through the network together."""
        return math.ceil(batch_size / (self._replicas * self._micro_batches))

    def _own_rows(self) -> dict[int, slice]:
        """Returns by the size of a batch the rows that this trainer takes of it, where that is not all."""
        return {}

    @collector_paused()
    def _assignments(self, shape: BatchShape, batch_size: int) -> list[Tensor]:
        self._set_training_modes()
        return self._graph.trace(self._seed, shape, batch_size).assignments

    def _phases(self, shape: BatchShape, batch_size: int) -> Sequence[list[Tensor]]:
        """Returns the assignments of each plan that a step of this shape runs."""
        return [self._assignments(shape, batch_size)]

    def _set_training_modes(self) -> None:
        set_training_modes(self.network, self._frozen)

    def _check_first_step(self, graph: StepGraph, examples: Examples, rows: int) -> None:
        self._set_training_modes()
        try:
            # Another length may go to other library calls.
            for lengths in dict.fromkeys(shape.lengths for shape in self.shapes):
                check_first_step(self._session.backend, graph, self._seed, rows, lengths)
        except DeviceMemoryError:
            self._admit(examples)  # Its refusal is the better one: it names a batch size that fits.
            raise

    def _admit(self, examples: Examples) -> MemoryNeeds:
        return admit(self._needs, self._batch_size, row_bytes(examples), self._session.backend.free_bytes())

    def _needs(self, batch_size: int) -> MemoryNeeds:
        """Plans all that a job runs: whole steps, the short last one, and the least probe and prediction."""
        target, few = self._session.backend.target, min(batch_size, MIN_ROWS)
        plans = [
            plan_prediction(self.network, target, self._prediction_rows if mixes_rows(self.network) else few)
        ]
        plans.append(Planned(target, self._probe_on(few).outputs, assigns=False))
        for shape in self._order_for(batch_size).step_counts:
            plans += [
                self._session.plan(target, [], effects=phase) for phase in self._phases(shape, batch_size)
            ]
        return MemoryNeeds.of(plans, self._graph.source.tables)

    def _start_epoch(self) -> None:
        graph = self._graph
        graph.source.start_epoch(self.epoch)
        for counter in (graph.batches, graph.loss_sum, graph.correct_sum, *graph.part_sums.values()):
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
        counters = (graph.steps, graph.batches, graph.loss_sum, graph.correct_sum, *graph.part_sums.values())
        return {str(each.name): each for each in counters} | graph.updater.states()
