"""Runs workers as processes on the server's own machine."""

import logging
from collections.abc import Callable, Mapping

from app.background.process import Child
from app.jobs import worker
from app.jobs.devices import LOCAL_DEVICES, Node, local_node
from app.jobs.executor import Worker, WorkerSlot
from app.jobs.placement import place, share_cores
from app.jobs.replica_group import ReplicaGroup
from app.store.attempts import DeviceRequest
from engine.backends.cores import core_count
from engine.backends.cuda.probe import find_gpus

logger = logging.getLogger(__name__)


class StandbyWorker:
    """Starts a worker before its job, which then waits for no imports. Only one thread may use it."""

    def __init__(self) -> None:
        self._child: Child | None = None

    def prepare(self) -> None:
        if self._child is None:
            self._child = Child(worker.serve)

    def take(self) -> Child:
        if self._child is not None and not self._child.alive:
            self.close()
        child, self._child = self._child, None
        return child or Child(worker.serve)

    def close(self) -> None:
        if self._child is not None:
            self._child.close()
            self._child = None


class LocalExecutor:
    cluster = problem = None
    devices = LOCAL_DEVICES

    def __init__(self, workers: int | None) -> None:
        gpus = find_gpus()
        self._gpus = [gpu.device for gpu in gpus.found]
        if gpus.problem:
            logger.warning("%s Jobs train on %s.", gpus.problem, " and ".join(self._gpus) or "the CPU")
        self.capacity = workers or max(1, len(self._gpus))
        self._standby = StandbyWorker()

    def nodes(self) -> list[Node]:
        return [local_node()]

    def waits_for(self, job_id: int) -> None:
        return None

    def assign(
        self, waiting: Callable[[], Mapping[int, DeviceRequest]], taken: Mapping[int, WorkerSlot]
    ) -> dict[int, WorkerSlot]:
        if len(taken) >= self.capacity:
            return {}
        asked = waiting()
        placed = place(asked, [slot.device for slot in taken.values()], self.capacity, self._gpus)
        slots = {
            job_id: WorkerSlot(self._worker(asked[job_id].replicas), device)
            for job_id, device in placed.items()
        }
        # Starting a standby worker would take a core from a job that trains. But a trial first compiles on
        # one core, and the next will follow it at once.
        if not (taken or placed) or any(asked[job_id].is_trial for job_id in placed):
            self._standby.prepare()
        return slots

    def threads(self, taken: Mapping[int, WorkerSlot]) -> Mapping[int, int | None]:
        cores = core_count()
        shares = share_cores({job_id: slot.device for job_id, slot in taken.items()}, cores)
        return shares | {
            job_id: max(1, (shares[job_id] or cores) // len(slot.worker.members))
            for job_id, slot in taken.items()
            if isinstance(slot.worker, ReplicaGroup)
        }

    def close(self) -> None:
        self._standby.close()

    def _worker(self, replicas: int) -> Worker:
        return (
            ReplicaGroup([self._standby.take() for _ in range(replicas)])
            if replicas > 1
            else self._standby.take()
        )
