"""Keeps workers on the jobs that wait in the store, and restarts those that die."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from app.background.process import ChildDiedError
from app.data.library import Library
from app.errors import Refusal
from app.jobs.attempt import Attempt
from app.jobs.devices import HOSTNAME
from app.jobs.executor import Executor
from app.jobs.messages import Arrays, Assignment
from app.jobs.polling import Poller
from app.jobs.spec import ResolvedSettings
from app.learning.recipe_codec import load_recipe
from app.settings import Settings
from app.store import Store
from app.store.tables import JobRow, Part, Status
from app.store.trials import judging_interval

logger = logging.getLogger(__name__)

MAX_DEATHS_WITHOUT_PROGRESS = 3

_SECONDS_TO_SAVE = 10


class Supervisor:
    def __init__(
        self,
        store: Store,
        library: Library,
        scratch: Path,
        settings: Settings,
        open_executor: Callable[[Callable[[], None]], Executor],
    ) -> None:
        """Starts serving the queue. `open_executor` is given the function that wakes the supervisor."""
        self._store, self._library, self._scratch = store, library, scratch
        self._save_seconds = settings.save_seconds
        self._attempts: dict[int, Attempt] = {}
        self._deaths: Counter[int] = Counter()
        self._health_wanted: set[int] = set()
        self._wakeup = threading.Event()
        self.assigned = threading.Event()
        """`assigned` is set whenever a job gets a worker, for work that must give way to wait on."""
        store.attempts.requeue_interrupted()
        self.executor = open_executor(self.wake)
        self._poller = Poller("supervisor", self._poll, self._wakeup)

    @property
    def busy(self) -> bool:
        return bool(self._attempts)

    @property
    def uses_cores(self) -> bool:
        """Returns whether a job trains on this machine's CPU."""
        return not all(device.startswith("cuda") for device in self.jobs_on(HOSTNAME).values())

    def wake(self) -> None:
        """Makes the supervisor look at the queue now."""
        self._wakeup.set()

    def attempt(self, job_id: int) -> Attempt | None:
        """Returns the attempt of a job that has a worker. It knows what is not stored yet."""
        return self._attempts.get(job_id)

    def jobs_on(self, node: str) -> dict[int, str]:
        """Returns the device of each job on a node. A GPU is always named, so `auto` is the CPU."""
        on_node = (each for _, each in sorted(self._attempts.copy().items()) if node in each.nodes)
        return {each.job_id: each.slot.device.replace("auto", "cpu") for each in on_node}

    def want_health(self, job_id: int) -> None:
        self._health_wanted.add(job_id)
        self.wake()

    def stop(self, job_id: int, status: Status) -> None:
        """Pauses or cancels a job, and waits a while for its worker to end. Only a paused one saves first."""
        self._store.jobs.stop(job_id, status)
        if attempt := self._attempts.get(job_id):
            (attempt.stop if status == Status.PAUSED else attempt.kill)()
            attempt.over.wait(_SECONDS_TO_SAVE)

    def close(self) -> None:
        """Lets the workers save and leave. Their jobs resume at the next start."""
        self._poller.close()
        attempts = list(self._attempts.values())
        for attempt in attempts:
            attempt.stop()
        deadline = time.monotonic() + _SECONDS_TO_SAVE
        for attempt in attempts:
            if not attempt.over.wait(deadline - time.monotonic()):
                logger.warning("Job %d: Its worker did not save in time, and is ended.", attempt.job_id)
                attempt.kill()
                attempt.over.wait()
        self.executor.close()

    def _poll(self) -> None:
        """Starts the jobs that can start, and shares the cores out again."""
        attempts = dict(self._attempts)
        taken = {job_id: attempt.slot for job_id, attempt in attempts.items()}
        assigned = self.executor.assign(partial(self._store.attempts.waiting, list(taken)), taken)
        threads = self.executor.threads(taken | assigned)
        attempts |= {
            job_id: Attempt(self._store, job_id, slot, self._library.feature_cache)
            for job_id, slot in assigned.items()
        }
        for job_id, attempt in attempts.items():
            attempt.command(threads=threads[job_id], health_wanted=job_id in self._health_wanted)
        for job_id in assigned:
            attempt = self._attempts[job_id] = attempts[job_id]
            threading.Thread(target=self._follow, args=(attempt,), name=f"job {job_id}", daemon=True).start()
            self.assigned.set()
        self._store.chunks.reclaim_deferred()

    def _follow(self, attempt: Attempt) -> None:
        try:
            error, warning = self._outcome(attempt)
            self._store.attempts.release(attempt.job_id, error=error, warning=warning)
            self._store.chunks.shrink()
        except Exception:
            # The job still counts as running, so it gets a new worker: a full disk may have room by then.
            logger.exception("Job %d: its end could not be recorded.", attempt.job_id)
            time.sleep(5)
        finally:
            del self._attempts[attempt.job_id]
            self._health_wanted.discard(attempt.job_id)
            attempt.over.set()
            self.wake()

    def _outcome(self, attempt: Attempt) -> tuple[str | None, str | None]:
        """Runs an attempt, and returns the error that fails its job or the warning with which it restarts."""
        deaths = self._deaths.pop(attempt.job_id, 0)
        try:
            return attempt.run(partial(self._assignment, attempt.slot.device)), None
        except ChildDiedError as death:
            if attempt.killed:
                return None, None
            deaths = 1 if attempt.saved else deaths + 1
            if deaths >= MAX_DEATHS_WITHOUT_PROGRESS:
                smaller = "Try a smaller `batch_size` or a smaller model."
                advice = smaller if death.may_lack_memory else "Resume the job to try again."
                return (
                    f"The worker died {deaths} times with no progress; the last time it {death}. {advice}",
                    None,
                )
            self._deaths[attempt.job_id] = deaths
            if attempt.is_from_start and not attempt.saved:
                return None, f"A worker {death}. The job had saved nothing yet, so it started again."
            return None, f"A worker {death}. The job went on from its last checkpoint."
        except Refusal as refusal:
            return str(refusal), None
        except Exception as fault:
            logger.exception("Job %d: its results could not be stored.", attempt.job_id)
            cause = str(fault).splitlines()[0] if str(fault) else repr(fault)
            return f"The job's results could not be stored: {cause}. Fix that, then resume it.", None

    def _assignment(self, device: str, job: JobRow) -> Assignment:
        weights: Arrays = {}
        state: Arrays = {}
        if source := job.last_checkpoint_id or job.init_checkpoint_id:
            lease = self._store.checkpoints.open(source)
            weights = lease.for_child(Part.WEIGHTS)
            state = lease.for_child(Part.TRAINER) if job.last_checkpoint_id else {}
        return Assignment(
            settings=ResolvedSettings.load(job.spec).replace(device=device),
            graph=self._store.models.get(job.model_id, job.model_version).graph,
            recipe=load_recipe(job.recipe),
            dataset=self._library.folder(job.dataset_id),
            scratch=self._scratch,
            weights=weights,
            state=state,
            save_seconds=self._save_seconds,
            feature_cache=self._library.feature_cache.root,
            judged_every=None if job.sweep_id is None else judging_interval(job.epochs),
        )
