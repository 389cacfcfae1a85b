"""Runs one worker on one job, and turns its events into transactions."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.common.folder_cache import FolderCache
from app.jobs import messages
from app.jobs.devices import HOSTNAME
from app.jobs.disk_full import DiskSpaceWait, StoppedWhileWaitingError
from app.jobs.executor import WorkerSlot
from app.jobs.messages import LOSS_DTYPE, Assignment, Commands, Progress, Snapshot
from app.jobs.spec import ResolvedSettings
from app.learning.metrics import Baseline
from app.learning.recipe_codec import dump_targets
from app.store import Store
from app.store.attempts import Save
from app.store.chunks import Lease, StoredTensor
from app.store.tables import JobRow, Part


class Attempt:
    def __init__(self, store: Store, job_id: int, slot: WorkerSlot, feature_cache: FolderCache) -> None:
        self.job_id, self.slot = job_id, slot
        self.nodes = slot.nodes or (HOSTNAME,)
        self.progress: Progress | None = None
        self.feature_progress: messages.FeatureProgress | None = None
        self.saved = False
        """`saved` is true once the attempt has stored a snapshot."""
        self.is_from_start = False
        """`is_from_start` is true if the job had no checkpoint to resume from."""
        self.unsaved: tuple[int, list[NDArray[Any]]] = (0, [])
        """`unsaved` holds the count of steps up to the last snapshot, and the losses of those since."""
        self.seconds_per_step: float | None = None
        """`seconds_per_step` is wall time, and so includes validation and saving."""
        self._first_report: tuple[float, int] | None = None
        self.killed = False
        self.over = threading.Event()
        self.disk = DiskSpaceWait(job_id, lambda: self.killed, feature_cache)
        self._store = store
        self._worker = slot.worker
        self._weights: dict[str, StoredTensor] = {}
        self._frozen: Lease | None = None
        """The lease keeps the chunks that later snapshots leave out, whatever is deleted meanwhile."""
        self._commands = Commands()
        self._is_assigned = self._has_trained = self._is_stopped_by_sweep = False
        self._sending = threading.Lock()

    def command(self, **changes: Any) -> None:
        with self._sending:
            before, self._commands = self._commands, replace(self._commands, **changes)
            if self._is_assigned and self._commands != before:
                self._worker.send(self._commands)

    def stop(self) -> None:
        """Tells the worker to save and leave. One that has taken no step is slow to hear, and is killed."""
        if self._has_trained:
            self.command(stop=True)
        else:
            self.kill()

    def kill(self) -> None:
        self.killed = True
        self._worker.kill()

    def run(self, assignment_for: Callable[[JobRow], Assignment]) -> str | None:
        """Follows the worker to its end, and returns its error if it has one. Raises ChildDiedError."""
        try:
            job = self.disk.write(partial(self._store.attempts.claim, self.job_id, self._worker.pid))
            if job is None:
                return None
            self.unsaved = (job.step, [])
            self.is_from_start = job.last_checkpoint_id is None
            settings = self._assign(assignment_for(job))
            usual_seconds = None
            while not isinstance(event := self._worker.receive(usual_seconds), messages.Ended):
                usual_seconds = event.seconds if isinstance(event, messages.ExpectedDuration) else None
                self.disk.write(partial(self._handle, settings, event))
                if self._is_stopped_by_sweep:  # What the worker has done since is dropped.
                    return None
            return event.error
        except StoppedWhileWaitingError:
            return None
        finally:
            self._frozen = None
            self._worker.kill()
            with self._sending:
                self._is_assigned = False
                self._worker.close()

    def _assign(self, assignment: Assignment) -> ResolvedSettings:
        self._worker.send(assignment)  # Outside the lock: a worker that hangs must not hold up the queue.
        with self._sending:
            self._worker.send(self._commands)
            self._is_assigned = True
        return assignment.settings

    def _handle(self, settings: ResolvedSettings, event: messages.Event) -> None:
        match event:
            case messages.FeatureProgress():
                self.feature_progress = event
            case messages.FeaturesReady():
                self.feature_progress = None
                self._store.attempts.inform(self.job_id, event.describe())
            case messages.Started():
                self.feature_progress = None
                self._store.attempts.start(self.job_id, event.backend, self.slot.nodes)
            case Baseline():
                self._store.attempts.set_baseline(self.job_id, asdict(event))
            case messages.Notice():
                self._store.attempts.warn(self.job_id, event.message)
            case messages.Losses():
                self._has_trained = True
                self.unsaved[1].append(event.values)
            case messages.HealthSample():
                self._store.training_logs.set_health(self.job_id, event.step, event.layers)
            case messages.LayerTimings():
                self._store.training_logs.set_timing(self.job_id, event.steps, event.layers)
            case Progress():
                self.progress = event
                self._measure_pace(event.step)
            case Snapshot():
                self._save(settings, event)
                self._measure_pace(event.step)
            case messages.StoppedEarly():
                self._store.attempts.end_early(self.job_id)

    def _measure_pace(self, step: int) -> None:
        """Updates `seconds_per_step` from the first report on, since compiling comes before that."""
        start, first_step = self._first_report = self._first_report or (time.monotonic(), step)
        if step > first_step:
            self.seconds_per_step = (time.monotonic() - start) / (step - first_step)

    def _save(self, settings: ResolvedSettings, snapshot: Snapshot) -> None:
        """Stores a snapshot. It can be read only once, so each transaction waits for disk space by itself."""
        chunks, writing = self._store.chunks, self.disk.write
        saves = []
        with ExitStack() as leases:
            for each in (*snapshot.earlier, snapshot):
                lease = leases.enter_context(chunks.lease()) if each.weights else None
                if lease:
                    self._put(each, lease)
                beats = partial(settings.selection.beats, settings.monitor, each.metrics)
                saves.append(
                    Save(each, lease, each.describe(settings.monitor), beats, dump_targets(each.calibrated))
                )
            # A worker that failed has reported steps that came after its snapshot.
            losses = np.concatenate(self.unsaved[1], dtype=LOSS_DTYPE)[: snapshot.step - self.unsaved[0]]
            record = partial(self._store.attempts.record, self.job_id, saves, losses.tobytes())
            self._is_stopped_by_sweep = writing(record)
        self.progress, self.saved, self.unsaved = None, True, (snapshot.step, [])

    def _put(self, snapshot: Snapshot, lease: Lease) -> None:
        chunks, writing = self._store.chunks, self.disk.write
        weights = ((name, array, name in snapshot.trainable) for name, array in snapshot.weights.items())
        chunks.put(lease, Part.WEIGHTS, weights, writing)
        self._weights |= {tensor.name: tensor for tensor in lease.tensors}
        lease.tensors = list(self._weights.values())
        self._frozen = self._frozen or chunks.lease(lambda: [self._weights[name] for name in snapshot.frozen])
        state = ((name, array, False) for name, array in snapshot.state.items())
        chunks.put(lease, Part.TRAINER, state, writing)
