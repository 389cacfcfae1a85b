"""One worker on one job: briefing it, and turning its events into transactions."""

import threading
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.common.folder_cache import FolderCache
from app.jobs.disk_full import DiskSpaceWait, GaveUpError
from app.jobs.executor import WorkerSlot
from app.jobs.messages import (
    LOSS_TYPE,
    Assignment,
    Commands,
    Ended,
    Event,
    ExpectedDuration,
    FeatureProgress,
    FeaturesReady,
    Health,
    LayerTimings,
    Losses,
    Notice,
    Progress,
    Snapshot,
    Started,
    StoppedEarly,
)
from app.jobs.spec import ResolvedSettings
from app.learning.metrics import Baseline
from app.store import Store
from app.store.chunks import Lease, StoredTensor
from app.store.tables import JobRow, Part


class Attempt:
    def __init__(self, store: Store, job_id: int, slot: WorkerSlot, feature_cache: FolderCache) -> None:
        self.job_id, self.slot = job_id, slot
        self.progress: Progress | None = None
        self.feature_progress: FeatureProgress | None = None
        self.saved = False
        """Whether it has stored a snapshot."""
        self.is_from_start = False
        """Whether its job had no checkpoint to go on from."""
        self.unsaved: tuple[int, list[NDArray[Any]]] = (0, [])
        """The steps up to the last snapshot, and the losses of those since."""
        self.seconds_per_step: float | None = None
        """By the clock, so with validation and saving."""
        self._clocked: tuple[float, int] | None = None
        self.killed = False
        self.over = threading.Event()
        self.room = DiskSpaceWait(job_id, lambda: self.killed, feature_cache)
        self._store = store
        self._worker = slot.worker
        self._weights: dict[str, StoredTensor] = {}
        self._frozen: Lease | None = None
        """Keeps the chunks that later snapshots leave out, whatever is deleted meanwhile."""
        self._commands = Commands()
        self._briefed = self._has_trained = self._is_stopped_by_sweep = False
        self._sending = threading.Lock()

    def order(self, **changes: Any) -> None:
        with self._sending:
            before, self._commands = self._commands, replace(self._commands, **changes)
            if self._briefed and self._commands != before:
                self._worker.send(self._commands)

    def stop(self) -> None:
        """Have it save and leave. Before its first steps it has nothing to save, and is slow to hear."""
        if self._has_trained:
            self.order(stop=True)
        else:
            self.kill()

    def kill(self) -> None:
        self.killed = True
        self._worker.kill()

    def run(self, assignment_for: Callable[[JobRow], Assignment]) -> str | None:
        """Follow the worker to its end, and give its error if it has one. Raises ChildDiedError."""
        try:
            if (
                job := self.room.write(partial(self._store.jobs.claim, self.job_id, self._worker.pid))
            ) is None:
                return None
            self.unsaved = (job.step, [])
            self.is_from_start = job.last_checkpoint_id is None
            self._brief(assignment_for(job))
            settings = ResolvedSettings.load(job.spec)
            usual_seconds = None
            while not isinstance(event := self._worker.receive(usual_seconds), Ended):
                usual_seconds = event.seconds if isinstance(event, ExpectedDuration) else None
                self.room.write(partial(self._handle, settings, event))
                if self._is_stopped_by_sweep:  # What the worker has done since is dropped.
                    return None
            return event.error
        except GaveUpError:
            return None
        finally:
            self._frozen = None
            self._worker.kill()
            with self._sending:
                self._briefed = False
                self._worker.close()

    def _brief(self, assignment: Assignment) -> None:
        self._worker.send(assignment)  # Outside the lock: a worker that hangs must not hold up the queue.
        with self._sending:
            self._worker.send(self._commands)
            self._briefed = True

    def _handle(self, settings: ResolvedSettings, event: Event) -> None:
        match event:
            case FeatureProgress():
                self.feature_progress = event
            case FeaturesReady():
                self.feature_progress = None
                self._store.jobs.inform(self.job_id, event.describe())
            case Started():
                self.feature_progress = None
                self._store.jobs.start(self.job_id, event.backend, self.slot.nodes)
            case Baseline():
                self._store.jobs.set_baseline(self.job_id, asdict(event))
            case Notice():
                self._store.jobs.warn(self.job_id, event.message)
            case Losses():
                self._has_trained = True
                self.unsaved[1].append(event.values)
            case Health():
                self._store.traces.set_health(self.job_id, event.step, event.layers)
            case LayerTimings():
                self._store.traces.set_timing(self.job_id, event.steps, event.layers)
            case Progress():
                self.progress = event
                self._clock(event.step)
            case Snapshot():
                self._save(settings, event)
                self._clock(event.step)
            case StoppedEarly():
                self._store.jobs.end_early(self.job_id)

    def _clock(self, step: int) -> None:
        """From the first report on, since what comes before it is compiling."""
        start, first_step = self._clocked = self._clocked or (time.monotonic(), step)
        if step > first_step:
            self.seconds_per_step = (time.monotonic() - start) / (step - first_step)

    def _save(self, settings: ResolvedSettings, snapshot: Snapshot) -> None:
        """It may still be in the pipe, to be read only once, so each transaction waits for room itself."""
        chunks, writing = self._store.chunks, self.room.write
        with chunks.lease() as lease:
            weights = ((name, array, name in snapshot.trainable) for name, array in snapshot.weights.items())
            chunks.put(lease, Part.WEIGHTS, weights, writing)
            self._weights |= {tensor.name: tensor for tensor in lease.tensors}
            lease.tensors = list(self._weights.values())
            self._frozen = self._frozen or chunks.lease(
                lambda: [self._weights[name] for name in snapshot.frozen]
            )
            state = ((name, array, False) for name, array in snapshot.state.items())
            chunks.put(lease, Part.TRAINER, state, writing)
            losses = np.concatenate(self.unsaved[1], dtype=LOSS_TYPE).tobytes()
            is_best = partial(settings.selection.beats, settings.monitor, snapshot.metrics)
            record = partial(self._store.jobs.record, self.job_id, snapshot, lease, losses, is_best)
            self._is_stopped_by_sweep = writing(record)
        self.progress, self.saved, self.unsaved = None, True, (snapshot.step, [])
