"""Runs workers as processes on the server's own machine, and decides which jobs start on which device."""

import itertools
import logging
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from app.background.process import Child
from app.jobs import worker
from app.jobs.devices import LOCAL_DEVICES, Node, local_node
from app.jobs.executor import Worker, WorkerSlot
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
            self._child = Child(worker.serve, yields=True)

    def take(self) -> Child:
        if self._child is not None and not self._child.alive:
            self.close()
        child, self._child = self._child, None
        return child or Child(worker.serve, yields=True)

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


def place(
    waiting: Mapping[int, DeviceRequest], busy: Sequence[str], workers: int, gpus: Sequence[str]
) -> dict[int, str]:
    """Returns the device of each job that starts now. Each usable GPU takes its share of the workers.

    A job that waits for one GPU lets later jobs pass. Replicas get a GPU each, as in `cuda:0,cuda:1`, and
    keep later jobs off the GPUs, or they might never start.
    """
    load = Counter(device for devices in busy for device in devices.split(","))
    placed, are_gpus_kept = {}, False
    for job_id, request in waiting.items():
        if load.total() >= workers:
            break
        devices = [request.device]
        if gpus and request.device in ("auto", "cuda"):
            # A GPU that is missing is named all the same, so that the worker says why it cannot start.
            missing = (name for number in itertools.count() if (name := f"cuda:{number}") not in gpus)
            by_load = itertools.chain(sorted(gpus, key=load.__getitem__), missing)
            devices = list(itertools.islice(by_load, request.replicas))
        loads = [load[device] for device in devices if device in gpus]
        if loads and (are_gpus_kept or max(loads) >= math.ceil(workers / len(gpus))):
            are_gpus_kept |= request.replicas > 1
        else:
            placed[job_id] = ",".join(devices)
            load.update(devices)
    return placed


def share_cores(devices: Mapping[int, str], cores: int) -> dict[int, int | None]:
    """Returns each job's threads, with None for all. A job on a GPU gets one, and the rest are shared."""
    if len(devices) == 1:
        return dict.fromkeys(devices)
    on_cpu = sorted(job_id for job_id, device in devices.items() if not device.startswith("cuda"))
    each, rest = divmod(cores - (len(devices) - len(on_cpu)), len(on_cpu) or 1)
    shares = {job_id: max(1, each + (place < rest)) for place, job_id in enumerate(on_cpu)}
    return {job_id: shares.get(job_id, 1) for job_id in devices}
