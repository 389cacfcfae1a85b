"""Fits the strong baselines that have been asked for, one at a time, while no job trains on these cores."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from app.background.tasks import Task, TaskQueue
from app.baselines.problem import NO_VALIDATION, Problem
from app.data.library import Library
from app.errors import NotFound, Refusal
from app.jobs.polling import Poller
from app.jobs.supervisor import Supervisor
from app.learning.recipe_codec import load_recipe
from app.store import Store
from app.store.tables import STRONG, UNFINISHED, JobRow


class BaselineRunner:
    """Keeps only results. What waits is forgotten at a restart, and asked for again by whoever polls."""

    def __init__(self, store: Store, library: Library, supervisor: Supervisor) -> None:
        self._store, self._library, self._supervisor = store, library, supervisor
        self._wanted: dict[int, Problem] = {}
        self._errors: dict[int, dict[str, Any]] = {}
        self._queue = TaskQueue("baseline", 1, self, self._task)
        self._wakeup = supervisor.assigned
        self._poller = Poller("baseline runner", self._poll, self._wakeup)

    def state(self, job: JobRow) -> dict[str, Any]:
        """Returns the job's strong baseline with its `status`, and asks for it if there is none yet."""
        if job.baseline and STRONG in job.baseline:
            return {"status": "ready", **job.baseline[STRONG]}
        if job.id in self._errors:
            return self._errors[job.id]
        if job.baseline is None and job.status not in UNFINISHED:
            return {"status": "unavailable", "reason": "The job ended before it began to train."}
        if job.baseline and not any(name.startswith("val_") for name in job.baseline["metrics"]):
            return {"status": "unavailable", "reason": NO_VALIDATION}
        if (problem := self._wanted.get(job.id)) is None:
            try:
                problem = Problem.of(load_recipe(self._store.jobs.get(job.id, with_recipe=True).recipe))
            except Refusal as refusal:
                return {"status": "unavailable", "reason": str(refusal)}
            if shared := self._store.baselines.find(job.dataset_id, problem.key):
                self._store.baselines.keep(job.id, shared)
                return {"status": "ready", **shared}
            if job.baseline:  # It is stored beside the naive one, which a job has once it has started.
                self._wanted[job.id] = problem
                self._wakeup.set()
        return {"status": "running" if job.id in self._queue.tasks() else "queued", "name": problem.name}

    def close(self) -> None:
        self._poller.close()
        self._queue.close()

    # As the queue's `TaskRecords`

    def unfinished(self) -> Sequence[int]:
        return ()

    def note_progress(self, job_id: int, share: float) -> None:
        pass

    def fail(self, job_id: int, error: str) -> None:
        self._errors[job_id] = {"status": "unavailable", "name": self._wanted[job_id].name, "reason": error}
        del self._wanted[job_id]

    def _poll(self) -> None:
        """Starts the next baseline. Training threads wait for each other, so one gives way to any job."""
        running = self._queue.tasks()
        if self._supervisor.uses_cores:
            for job_id in running:
                self._queue.cancel(job_id)
        elif not running and (wanted := list(self._wanted)):
            self._queue.submit(self._task(wanted[-1]))  # The latest is the likeliest to be waited for.

    def _task(self, job_id: int) -> Task:
        return Task(job_id, partial(self._run, job_id))

    def _run(self, job_id: int, task: Task) -> None:
        with suppress(NotFound):  # The job has been deleted.
            problem, dataset_id = self._wanted[job_id], self._store.jobs.get(job_id).dataset_id
            found = self._store.baselines.find(dataset_id, problem.key)
            self._store.baselines.keep(
                job_id, found or task.call(problem.solve, self._library.folder(dataset_id))
            )
        del self._wanted[job_id]
