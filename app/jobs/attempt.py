"""One worker process on one job: briefing it, and turning its events into transactions."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from app.jobs import worker
from app.jobs.messages import Assignment, Ended, Orders, Progress, Snapshot, Started, StoppedEarly
from app.jobs.metrics import beats
from app.process import Child
from app.store import Store
from app.store.tables import JobRow, Part


class Attempt:
    def __init__(self, store: Store, job_id: int) -> None:
        self.job_id = job_id
        self.progress: Progress | None = None
        self.saved = False
        """Whether it has stored a snapshot."""
        self.killed = False
        self.over = threading.Event()
        self._store = store
        self._child = Child(worker.serve)
        self._orders = Orders()
        self._briefed = False
        self._sending = threading.Lock()

    def order(self, **changes: Any) -> None:
        with self._sending:
            before, self._orders = self._orders, replace(self._orders, **changes)
            if self._briefed and self._orders != before:
                self._child.send(self._orders)

    def kill(self) -> None:
        self.killed = True
        self._child.kill()

    def run(self, assignment_for: Callable[[JobRow], Assignment]) -> str | None:
        """Follow the worker to its end, and give its error if it has one. Raises ChildDiedError."""
        try:
            if (job := self._store.jobs.claim(self.job_id, self._child.pid)) is None:
                return None
            self._brief(assignment_for(job))
            while not isinstance(event := self._child.receive(), Ended):
                self._handle(job, event)
            return event.error
        finally:
            self._child.kill()
            with self._sending:
                self._briefed = False
                self._child.close()

    def _brief(self, assignment: Assignment) -> None:
        with self._sending:
            self._child.send(assignment)
            self._child.send(self._orders)
            self._briefed = True

    def _handle(self, job: JobRow, event: Started | Progress | Snapshot | StoppedEarly) -> None:
        if isinstance(event, Progress):
            self.progress = event
        elif isinstance(event, Snapshot):
            self._save(job, event)
        elif isinstance(event, StoppedEarly):
            self._store.jobs.end_early(job.id)
        elif event.backend != job.backend:
            self._store.jobs.set_backend(job.id, event.backend)

    def _save(self, job: JobRow, snapshot: Snapshot) -> None:
        chunks = self._store.chunks
        with chunks.lease() as lease:
            weights = ((name, array, name in snapshot.trainable) for name, array in snapshot.weights.items())
            chunks.put(lease, Part.WEIGHTS, weights)
            chunks.put(lease, Part.TRAINER, ((name, array, False) for name, array in snapshot.state.items()))
            self._store.jobs.record(
                job.id, snapshot, lease, partial(beats, job.spec["monitor"], snapshot.metrics)
            )
        self.progress, self.saved = None, True
