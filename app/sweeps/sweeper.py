"""Gives each sweep its next trial whenever one can run."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from app.data.library import Library
from app.errors import Busy, Conflict, DiskFull, NotFound, Refusal
from app.jobs.polling import Poller
from app.jobs.resolve import FitCache
from app.jobs.supervisor import Supervisor
from app.store import Store
from app.store.tables import ACTIVE, UNFINISHED, JobRow, Status, SweepRow, TrialRow
from app.store.trials import Trial, TrialStatus
from app.sweeps.space import Json, Space
from app.sweeps.study import next_values
from app.sweeps.submit import prepare_trial

logger = logging.getLogger(__name__)

MAX_SKIPPED_IN_A_ROW = 200


class Sweeper:
    def __init__(self, store: Store, library: Library, supervisor: Supervisor) -> None:
        self._store, self._library, self._supervisor = store, library, supervisor
        self._fit_caches: dict[int, FitCache] = {}
        self._poller = Poller("sweeper", self._poll, store.attempts.freed)

    def wake(self) -> None:
        self._store.attempts.freed.set()

    def stop(self, sweep_id: int, status: Status) -> None:
        """Pauses or cancels a sweep, and waits for its trials' workers as a job's own routes do."""
        for job_id in self._store.sweeps.stop(sweep_id, status):
            with suppress(Conflict, NotFound):  # It has finished meanwhile.
                self._supervisor.stop(job_id, status)

    def close(self) -> None:
        self._poller.close()

    def _poll(self) -> None:
        sweeps = self._store.sweeps.active()
        self._fit_caches = {each.id: self._fit_caches.get(each.id, FitCache()) for each in sweeps}
        for sweep in sweeps:
            self._try_advance(sweep)

    def _try_advance(self, sweep: SweepRow) -> None:
        try:
            self._advance(sweep)
        except (Busy, DiskFull, NotFound):  # The first two pass, and the third is a sweep just deleted.
            return
        except Exception as fault:
            logger.exception("Sweep %d: Its next trial could not be made.", sweep.id)
            error = (
                f"The next trial could not be made, because of {fault!r}. The server's log has the details."
            )
            self._store.sweeps.end(sweep, error)

    def _advance(self, sweep: SweepRow) -> None:
        """Adds at most one trial, so that sweeps take turns, or ends the sweep."""
        trials = self._store.sweeps.state(sweep.id).trials
        made = [trial for trial in trials if trial.status != TrialStatus.SKIPPED]
        if sweep.status == Status.QUEUED and any(trial.status != Status.QUEUED for trial in made):
            self._store.sweeps.begin(sweep.id)
        # More than can run would stand in the queue ahead of the jobs that are submitted later.
        slots = min(self._supervisor.executor.capacity, sweep.parallel or sweep.trials)
        if sum(trial.status in ACTIVE for trial in made) >= slots:
            return
        since = trials[sweep.resumed_at :]
        skipped = len(list(takewhile(lambda trial: trial.status == TrialStatus.SKIPPED, reversed(since))))
        is_short, values = len(made) < sweep.trials, None
        if is_short and skipped < MAX_SKIPPED_IN_A_ROW:
            values = next_values(sweep, trials)
        if values is not None:
            self._store.sweeps.add_trial(*self._make_trial(sweep, len(trials) + 1, values))
            self._supervisor.wake()
            self.wake()
        elif not any(trial.status in UNFINISHED for trial in made):
            self._store.sweeps.end(
                sweep, _failure(trials, is_stuck=is_short and skipped >= MAX_SKIPPED_IN_A_ROW)
            )

    def _make_trial(self, sweep: SweepRow, number: int, values: Json) -> tuple[TrialRow, JobRow | None]:
        """Returns the trial, and its job unless it is skipped."""
        trial = TrialRow(sweep_id=sweep.id, number=number, values=values)
        space, cache = Space(sweep.job, sweep.space), self._fit_caches[sweep.id]
        devices = self._supervisor.executor.devices
        try:
            job, resolved = prepare_trial(self._store, self._library, devices, space, values, cache)
        except (Busy, DiskFull):
            raise
        except Refusal as refusal:
            trial.skipped = str(refusal)
            return trial, None
        report = resolved.report
        trial.parameter_count, trial.multiply_adds = report.parameter_count, report.multiply_adds
        for count, maximum, unit in (
            (report.parameter_count, sweep.max_parameters, "parameters"),
            (report.multiply_adds, sweep.max_multiply_adds, "multiply-adds"),
        ):
            if maximum is not None and count > maximum:
                trial.skipped = f"The model has {count:,} {unit}, and the budget is {maximum:,}."
                return trial, None
        return trial, job


def _failure(trials: Sequence[Trial], *, is_stuck: bool) -> str | None:
    last = trials[-1]
    if all(trial.status == TrialStatus.SKIPPED for trial in trials):
        return f"Every trial was skipped. Change the space or the budget. The last one: {last.reason}"
    if is_stuck:
        return (
            f"{MAX_SKIPPED_IN_A_ROW} trials in a row were skipped, so little of the space can be used. "
            f"The last one: {last.reason}"
        )
    failed = [trial for trial in trials if trial.status == Status.FAILED]
    if failed and not any(trial.is_scored for trial in trials):
        return f"No trial succeeded. The last to fail: {failed[-1].reason}"
    return None
