"""Training: a function from an assignment to events. Keep its imports light, so that it starts fast."""

import math
import signal
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from app.background.process import Channel
from app.background.refusals import refusal_for
from app.errors import Refusal
from app.jobs import replicas
from app.jobs.health_sampling import HealthSampler
from app.jobs.messages import (
    Assignment,
    Commands,
    Ended,
    Event,
    ExpectedDuration,
    LayerTimings,
    Losses,
    Notice,
    PeerLost,
    Progress,
    ReplicaEvent,
    Snapshot,
    Started,
    StoppedEarly,
)
from app.jobs.training_setup import TrainingSetup
from app.learning.metrics import Baseline, EvalSet
from app.learning.samples import Samples
from app.learning.scaling import subsample
from app.learning.selection import higher_is_better
from app.learning.uncertainty import VALIDATION_ROWS
from engine.backends import open_backend
from engine.backends.link import PeerLostError
from engine.backends.mesh import Mesh
from engine.train import Diverged
from engine.train.freezing import frozen_names
from engine.train.trainer import Progress as Steps

# One call into the engine lasts about this long, which is how soon a command is heard.
_SECONDS_PER_CALL = 0.2
_SECONDS_BETWEEN_TIMINGS = 2.0
_MAX_GROWTH = 8  # of the steps in a call, from one to the next
_VALUES_FOR_A_BASELINE = 1 << 22
_MAX_SHARE_FOR_SAVING = 0.05  # of the time within an epoch
_SECONDS_SO_FAR = "seconds"  # beside the trainer's state, in a snapshot within an epoch


def serve(channel: Channel) -> None:
    """Runs one assignment, as the main function of a local worker process."""
    open_backend("cpu")  # A spare worker loads the compiler while it waits.
    assignment: Assignment = channel.receive()
    commands: Commands = channel.receive()

    signals: list[int] = []
    # A service manager or a shutdown sends this to the server and its workers alike.
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))

    def latest_commands() -> Commands:
        nonlocal commands
        commands = [commands, *channel.waiting()][-1]
        return replace(commands, stop=True) if signals else commands

    for event in train(assignment, latest_commands):
        if signals and event == Ended():  # It has saved, and now dies as it was asked to.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        channel.send(event.for_server() if isinstance(event, Snapshot) else event)


def train(assignment: Assignment, commands: Callable[[], Commands]) -> Iterator[ReplicaEvent]:
    """Trains until the last epoch, an early stop, a command to stop, or a failure."""
    error = None
    try:
        replica = assignment.replica
        mesh = (yield from replicas.connect(replica, assignment.host, commands)) if replica else None
        with closing(TrainingSetup(assignment, mesh)) as setup:
            if mesh:
                replicas.share_weights(mesh, setup.network)
            if mesh and mesh.rank:
                yield from replicas.follow(setup, assignment, commands, mesh)
            elif (yield from _cache_features(setup, commands)):
                yield from _Run(setup, assignment, commands, mesh).events()
    except PeerLostError as loss:
        yield PeerLost(str(loss))
        return
    except Diverged as divergence:
        unscaled = not assignment.settings.data.normalize
        error = f"{divergence} Turning `data.normalize` on may help too." if unscaled else str(divergence)
    except Exception as fault:
        if refusal := refusal_for(fault, "Try a smaller `batch_size` or a smaller model."):
            error = str(refusal)
        else:
            traceback.print_exc()
            error = f"Training failed unexpectedly with {fault!r}. The server's log has the details."
    yield Ended(error)


def _cache_features(setup: TrainingSetup, commands: Callable[[], Commands]) -> Generator[Event, None, bool]:
    """Returns whether the job goes on. If it is told to stop, the cache keeps what is done."""
    for event in setup.cache_features(lambda: commands().threads):
        yield event
        if commands().stop:
            return False
    return True


class _Run:
    def __init__(
        self,
        setup: TrainingSetup,
        assignment: Assignment,
        commands: Callable[[], Commands],
        mesh: Mesh | None,
    ) -> None:
        self._settings, self._scratch = assignment.settings, assignment.scratch
        self._commands, self._mesh = commands, mesh
        self._setup = setup
        self._holdout, self._selection = assignment.recipe.holdout, self._settings.selection
        self._validation = self._eval_set(setup.validation) if len(setup.validation) else None
        # Scoring decoded targets takes a pass over their files, which must not hold up the first step.
        is_slow = self._validation is not None and self._validation.has_decoded_targets
        self._baseline = None if is_slow else self._measure_baseline(setup.training)
        self._frozen, self._frozen_sent = frozen_names(setup.network, self._settings.freeze), False
        self._threads, self._notes_sent = commands().threads, 0
        self._trainer = setup.new_trainer(self._threads)
        self._start_epoch()
        if state := dict(assignment.state):
            self._earlier_seconds = float(state.pop(_SECONDS_SO_FAR, 0))
            self._trainer.restore(state)
        if mesh:
            replicas.broadcast_state(mesh, self._trainer)
        self._save_seconds = self._seconds_between_saves = assignment.save_seconds
        self._saved_step, self._unsaved_seconds = self._trainer.step, 0.0
        self._call_seconds: float | None = None
        self._validation_seconds: float | None = None
        self._health = HealthSampler()
        self._steps_per_call, self._clock, self._timing_due = 1, 0.0, 0.0
        self._started: deque[Callable[[], Steps]] = deque()

    def events(self) -> Iterator[Event]:
        if self._baseline:
            yield self._baseline
        yield Started(self._trainer.backend)
        yield from self._few_rows()
        while self._trainer.epoch < self._settings.epochs:
            if self._trainer.should_stop:
                yield from self._timing()
                yield StoppedEarly()
                return
            commands = self._commands()
            if commands.stop:
                yield from self._collect()
                yield from self._timing()
                yield from self._save_within_epoch()
                return
            if self._unsaved_seconds > self._seconds_between_saves:
                yield from self._collect()
                yield from self._save_within_epoch()
            if commands.threads != self._threads and not self._trainer.runs_ahead:
                self._set_threads(commands.threads)
            yield from self._advance(health_wanted=commands.health_wanted)

    def _few_rows(self) -> Iterator[Notice]:
        rows = len(self._setup.validation)
        if 0 < rows < self._selection.min_rows and self._settings.follows_monitor:
            yield Notice(
                f"Telling epochs apart takes {self._selection.min_rows} validation rows, and this job has "
                f"{rows}. Progress is judged on the training rows, and the best checkpoint is the last."
            )

    def _eval_set(self, samples: Samples) -> EvalSet:
        setup, examples = self._setup, self._setup.examples(samples)
        return EvalSet(setup.preprocessing, setup.objective, samples, self._scratch, self._holdout, examples)

    def _measure_baseline(self, training: Samples) -> Baseline:
        """Returns the baseline on the validation samples or, without any, on some training samples."""
        if self._validation is None:
            most = max(64, _VALUES_FOR_A_BASELINE // self._setup.preprocessing.widest)
            return self._eval_set(training[subsample(np.arange(len(training)), most)]).baseline()
        baseline = self._validation.baseline()
        return Baseline(baseline.name, _as_validation(baseline.metrics))

    def _set_threads(self, threads: int | None) -> None:
        self._trainer, self._threads = self._setup.with_threads(self._trainer, threads), threads
        self._health = HealthSampler()
        self._call_seconds = self._validation_seconds = None

    def _start_epoch(self) -> None:
        self._rows, self._seconds = 0, 0.0
        self._earlier_seconds = 0.0  # What other workers spent on it.

    def _save_within_epoch(self) -> Iterator[Snapshot]:
        if self._trainer.step > self._saved_step:
            start, snapshot = time.perf_counter(), self._snapshot({})
            snapshot.state[_SECONDS_SO_FAR] = np.array(self._earlier_seconds + self._seconds)
            yield snapshot
            cost = time.perf_counter() - start
            self._seconds_between_saves = max(self._save_seconds, cost / _MAX_SHARE_FOR_SAVING)

    def _expect(self, seconds: float | None) -> Iterator[ExpectedDuration]:
        if seconds is not None:
            yield ExpectedDuration(seconds)

    def _advance(self, *, health_wanted: bool) -> Iterator[Event]:
        """Starts the next steps, so that an accelerator works while the last results are sent."""
        trainer = self._trainer
        if shapes := trainer.uncompiled(self._steps_per_call):
            # Compiling is kept off the clock, or it would pass for slow training.
            yield from self._collect()
            start = time.perf_counter()
            for shape in shapes:
                trainer.runner(*shape)
            self._health.count_compiling(time.perf_counter() - start)
        yield from self._expect(self._call_seconds)
        if not self._started:
            self._clock = time.perf_counter()
        self._started.append(trainer.start(self._steps_per_call))
        is_within_epoch = trainer.step % trainer.steps_per_epoch > 0
        runs_on = trainer.runs_ahead and is_within_epoch and not self._health.is_due(wanted=health_wanted)
        yield from self._collect(leave=1 if runs_on else 0, health_wanted=health_wanted)

    def _collect(self, *, leave: int = 0, health_wanted: bool = False) -> Iterator[Event]:
        trainer = self._trainer
        while len(self._started) > leave:
            steps = self._started.popleft()()
            self._count(steps)
            yield from map(Notice, trainer.notes[self._notes_sent :])
            self._notes_sent = len(trainer.notes)
            yield Losses(steps.losses)
            is_last = trainer.epoch >= self._settings.epochs
            if is_last or self._clock >= self._timing_due:
                yield from self._timing()
            samples_again = is_last and self._health.has_sampled
            if not self._started and (samples_again or self._health.is_due(wanted=health_wanted)):
                yield self._health.sample(trainer)
            if steps.epoch_finished:
                if self._baseline is None:
                    self._baseline = self._measure_baseline(self._setup.training)
                    yield self._baseline
                yield from self._expect(self._validation_seconds)
                yield self._end_epoch(steps.lr, steps.loss, steps.accuracy)
            else:
                epoch, speed = steps.step // trainer.steps_per_epoch, self._rows / self._seconds
                yield Progress(epoch, steps.step, trainer.steps_per_epoch, steps.loss, speed)

    def _timing(self) -> Iterator[LayerTimings]:
        if timing := self._trainer.timing():
            self._timing_due = self._clock + _SECONDS_BETWEEN_TIMINGS
            yield LayerTimings(
                timing.steps, [dict(phases.items(), path=path) for path, phases in timing.layers.items()]
            )

    def _count(self, steps: Steps) -> None:
        start, self._clock = self._clock, time.perf_counter()
        seconds = self._clock - start
        self._rows += steps.rows
        self._seconds += seconds
        self._unsaved_seconds += seconds
        self._call_seconds = seconds
        # A call that was over before it was waited for seems to take no time.
        wanted = min(_SECONDS_PER_CALL, self._save_seconds)
        paced = math.ceil(len(steps.losses) * wanted / max(seconds, 1e-6))
        self._steps_per_call = min(paced, _MAX_GROWTH * self._steps_per_call)
        self._health.count(seconds, len(steps.losses))

    def _end_epoch(self, rate: float, loss: float, accuracy: float | None) -> Snapshot:
        start = time.perf_counter()
        metrics = {"lr": rate, "loss": loss} | ({} if accuracy is None else {"accuracy": accuracy})
        metrics |= self._validate()
        name = self._selection.watched(self._settings.monitor, metrics)
        if name not in metrics:
            raise Refusal(f"`{name}` cannot be measured, as the validation rows are all of one class.")
        value = self._selection.value(name, metrics)
        self._trainer.observe(value, higher_is_better(name))
        if self._mesh:
            replicas.broadcast_monitored(self._mesh, value, higher_is_better(name))
        self._validation_seconds = time.perf_counter() - start
        seconds = self._earlier_seconds + self._seconds + self._validation_seconds
        snapshot = self._snapshot({"seconds": seconds, **metrics})
        self._start_epoch()
        return snapshot

    def _validate(self) -> dict[str, float]:
        if self._validation is None:
            return {}
        scores = self._validation.measure_with_intervals(self._trainer.predictor)
        if not all(map(math.isfinite, scores.values())):
            raise Diverged("the validation loss is", self._trainer.epoch)
        return _as_validation(scores) | {VALIDATION_ROWS: len(self._setup.validation)}

    def _snapshot(self, metrics: dict[str, float]) -> Snapshot:
        trainer, weights = self._trainer, self._trainer.weights(with_frozen=not self._frozen_sent)
        self._frozen_sent, self._saved_step, self._unsaved_seconds = True, trainer.step, 0.0
        trainable = frozenset(spec.name for spec in self._setup.network.state_specs() if spec.trainable)
        speed = self._rows / self._seconds
        return Snapshot(
            trainer.epoch, trainer.step, metrics, speed, weights, trainable, self._frozen, trainer.state()
        )


def _as_validation(metrics: dict[str, float]) -> dict[str, float]:
    return {f"val_{name}": value for name, value in metrics.items()}
