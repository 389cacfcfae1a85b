"""Runs the training loop of a job's only worker or its leader, and the simpler one of a follower."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from app.jobs import replicas
from app.jobs.health_sampling import HealthSampler
from app.jobs.messages import (
    Commands,
    Event,
    ExpectedDuration,
    LayerTimings,
    Losses,
    Notice,
    Progress,
    Snapshot,
    Started,
    StoppedEarly,
)
from app.jobs.terms import curve_name
from app.jobs.text_sampling import TextSampler
from app.jobs.training_setup import TrainingSetup
from app.jobs.validation import Validator
from engine.backends.mesh import Mesh
from engine.layers.ensemble import of_all_members
from engine.train.ensemble_trainer import AnyTrainer
from engine.train.freezing import frozen_names
from engine.train.trainer import Progress as Steps

# One call into the engine lasts about this long, which is how soon a command is heard.
_SECONDS_PER_CALL = 0.2
_SECONDS_BETWEEN_TIMINGS = 2.0
MAX_SHARE_FOR_SAVING = 0.05  # within an epoch
_MAX_CALL_GROWTH = 8  # of the steps in a call, from one to the next
_EPOCH_SECONDS_KEY = "seconds"  # beside the trainer's state, in a snapshot within an epoch
_FOLLOWER_STEPS_PER_CALL = 16


def lead(setup: TrainingSetup, commands: Callable[[], Commands]) -> Iterator[Event]:
    """Trains as the worker that validates, saves and reports."""
    for event in setup.cache_features(lambda: commands().threads):
        yield event
        if commands().stop:  # The cache keeps what is done.
            return
    yield from TrainingLoop(setup, commands).events()


def follow(setup: TrainingSetup, commands: Callable[[], Commands], mesh: Mesh) -> Iterator[Notice]:
    """Trains as a follower. Each step waits for the leader's gradients, so it needs no other signal."""
    yield from (each for each in setup.cache_features(lambda: commands().threads) if isinstance(each, Notice))
    setup.start_trainer(commands().threads, {})
    while setup.trainer.epoch < setup.settings.epochs:
        setup.set_threads(commands().threads)
        if setup.trainer.advance(_FOLLOWER_STEPS_PER_CALL).epoch_finished:
            setup.trainer.observe(*replicas.receive_monitored(mesh))
        yield from setup.new_notices()


class TrainingLoop:
    """Runs a job's steps in short calls, and between them obeys commands, reports, validates and saves."""

    def __init__(self, setup: TrainingSetup, commands: Callable[[], Commands]) -> None:
        self._setup, self._settings, self._commands = setup, setup.settings, commands
        self._validator = Validator(setup)
        self._baseline = None if self._validator.has_slow_baseline else self._validator.baseline()
        frozen = dict.fromkeys(frozen_names(setup.network, self._settings.freeze))
        self._frozen = frozenset(of_all_members([frozen] * len(setup.ensemble.networks)))
        self._frozen_sent = False
        self._trainable = frozenset(name for name, _ in setup.ensemble.named_params())
        self._rows, self._seconds = 0, 0.0  # These count this worker's part of the current epoch.
        state = dict(setup.assignment.state)
        self._earlier_seconds = float(state.pop(_EPOCH_SECONDS_KEY, 0))  # Earlier workers spent these on it.
        setup.start_trainer(commands().threads, state)
        self._save_seconds = self._seconds_between_saves = setup.assignment.save_seconds
        self._saved_step, self._unsaved_seconds = self._trainer.step, 0.0
        self._call_seconds: float | None = None
        self._validation_seconds: float | None = None
        self._health = HealthSampler()
        writes = setup.preprocessing.continues_text
        self._sampler = TextSampler(setup.preprocessing, self._settings.seed) if writes else None
        self._steps_per_call, self._clock, self._timing_due = 1, 0.0, 0.0
        self._in_flight: deque[Callable[[], Steps]] = deque()

    @property
    def _trainer(self) -> AnyTrainer:
        return self._setup.trainer

    def events(self) -> Iterator[Event]:
        if self._baseline:
            yield self._baseline
        yield Started(self._trainer.backend)
        yield from self._validator.notices()
        while self._trainer.epoch < self._settings.epochs:
            if self._trainer.should_stop:
                yield from self._timing()
                if self._health.has_sampled:
                    yield self._health.sample(self._trainer)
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
            if self._setup.set_threads(commands.threads):
                self._health = HealthSampler()
                self._call_seconds = self._validation_seconds = None
            yield from self._advance(health_wanted=commands.health_wanted)

    def _save_within_epoch(self) -> Iterator[Snapshot]:
        if self._trainer.step > self._saved_step:
            start, snapshot = time.perf_counter(), self._snapshot({})
            snapshot.state[_EPOCH_SECONDS_KEY] = np.array(self._earlier_seconds + self._seconds)
            yield snapshot
            cost = time.perf_counter() - start
            self._seconds_between_saves = max(self._save_seconds, cost / MAX_SHARE_FOR_SAVING)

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
        if not self._in_flight:
            self._clock = time.perf_counter()
        self._in_flight.append(trainer.start(self._steps_per_call))
        is_within_epoch = trainer.step % trainer.steps_per_epoch > 0
        runs_on = trainer.runs_ahead and is_within_epoch and not self._health.is_due(wanted=health_wanted)
        yield from self._collect(leave=1 if runs_on else 0, health_wanted=health_wanted)

    def _collect(self, *, leave: int = 0, health_wanted: bool = False) -> Iterator[Event]:
        trainer = self._trainer
        while len(self._in_flight) > leave:
            steps = self._in_flight.popleft()()
            self._record_pace(steps)
            yield from self._setup.new_notices()
            yield Losses(steps.losses)
            is_last = trainer.epoch >= self._settings.epochs
            if is_last or self._clock >= self._timing_due:
                yield from self._timing()
            samples_again = is_last and self._health.has_sampled
            if not self._in_flight and (samples_again or self._health.is_due(wanted=health_wanted)):
                yield self._health.sample(trainer)
            if steps.epoch_finished:
                if self._baseline is None:
                    self._baseline = self._validator.baseline()
                    yield self._baseline
                yield from self._expect(self._validation_seconds)
                yield self._end_epoch(steps)
            else:
                epoch, speed = steps.step // trainer.steps_per_epoch, self._rows / self._seconds
                yield Progress(epoch, steps.step, trainer.steps_per_epoch, steps.loss, speed)

    def _timing(self) -> Iterator[LayerTimings]:
        if timing := self._trainer.timing():
            self._timing_due = self._clock + _SECONDS_BETWEEN_TIMINGS
            yield LayerTimings(
                timing.steps, [dict(phases.items(), path=path) for path, phases in timing.layers.items()]
            )

    def _record_pace(self, steps: Steps) -> None:
        start, self._clock = self._clock, time.perf_counter()
        seconds = self._clock - start
        self._rows += steps.rows
        self._seconds += seconds
        self._unsaved_seconds += seconds
        self._call_seconds = seconds
        # A call that was over before it was waited for seems to take no time.
        wanted = min(_SECONDS_PER_CALL, self._save_seconds)
        paced = math.ceil(len(steps.losses) * wanted / max(seconds, 1e-6))
        self._steps_per_call = min(paced, _MAX_CALL_GROWTH * self._steps_per_call)
        self._health.count(seconds, len(steps.losses))

    def _end_epoch(self, steps: Steps) -> Snapshot:
        start = time.perf_counter()
        metrics = {"lr": steps.lr, "loss": steps.loss}
        if steps.accuracy is not None:
            metrics["accuracy"] = steps.accuracy
        metrics |= {curve_name(name): value for name, value in steps.parts.items()}
        metrics |= self._validator.metrics()
        monitored = self._validator.monitored(metrics)
        self._trainer.observe(*monitored)
        if mesh := self._setup.mesh:
            replicas.send_monitored(mesh, *monitored)
        sample = self._sampler.sample(self._trainer.predictor) if self._sampler else None
        self._validation_seconds = time.perf_counter() - start
        seconds = self._earlier_seconds + self._seconds + self._validation_seconds
        snapshot = self._snapshot({"seconds": seconds, **metrics})
        snapshot.calibrated, snapshot.sample = self._validator.calibrated, sample
        self._rows, self._seconds, self._earlier_seconds = 0, 0.0, 0.0
        return snapshot

    def _snapshot(self, metrics: dict[str, float]) -> Snapshot:
        # The tensors keep the engine's layout, as transposing them takes far longer than copying.
        trainer, weights = self._trainer, self._trainer.weights(with_frozen=not self._frozen_sent, order="K")
        self._frozen_sent, self._saved_step, self._unsaved_seconds = True, trainer.step, 0.0
        speed = self._rows / self._seconds
        return Snapshot(
            trainer.epoch,
            trainer.step,
            metrics,
            speed,
            weights,
            self._trainable,
            self._frozen,
            trainer.state(order="K"),
        )
