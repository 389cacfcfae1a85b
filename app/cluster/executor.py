"""Asks Ray for workers, in the order of the queue."""

import itertools
import logging
import time
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from app.cluster import resources
from app.cluster.devices import ClusterDevices
from app.cluster.link import ClusterLink
from app.cluster.messages import LOCAL, ClusterState, Demand, Endpoint
from app.cluster.remote import RemoteWorker
from app.cluster.resources import Requirements, requirements_of
from app.common.memo import Memo
from app.data.library import Library
from app.jobs.devices import Node
from app.jobs.executor import WorkerSlot
from app.jobs.replica_group import ReplicaGroup
from app.store import Store
from app.store.attempts import DeviceRequest

logger = logging.getLogger(__name__)

_MAX_CONSIDERED = 16  # of the jobs that could run on one kind of device, so that a long queue costs little
_SECONDS_AHEAD = 2  # Ray tries a waiting request again within a second, and a new one would pass it.
_SECONDS_AFTER_FAILURE = 10


@dataclass
class _Request:
    id: int
    demand: Demand
    workers: list[RemoteWorker] = field(default_factory=list)


class RayExecutor:
    def __init__(
        self, address: str, workers: int | None, store: Store, library: Library, wake: Callable[[], None]
    ) -> None:
        self.cluster, self.devices = address, ClusterDevices()
        self._workers, self._store, self._library = workers or 1, store, library
        self._offers = None if address == LOCAL else Memo()
        self._request_ids = itertools.count()
        self._requests: dict[int, _Request] = {}
        self._requirements: dict[int, Requirements] = {}
        self._failures: dict[int, tuple[float, str]] = {}
        self._reasons: dict[int, str] = {}
        self._turn_ends = 0.0
        self._link = ClusterLink(address, wake)

    @property
    def capacity(self) -> int:
        return resources.capacity(self._link.state.nodes, self._workers)

    @property
    def problem(self) -> str | None:
        return self._link.state.problem

    def nodes(self) -> list[Node]:
        return [
            Node(node.name, node.address, node.cores, node.memory_bytes, node.devices, node.problem)
            for node in self._link.state.nodes
        ]

    def waits_for(self, job_id: int) -> str | None:
        return self.problem or self._reasons.get(job_id)

    def assign(
        self, waiting: Callable[[], Mapping[int, DeviceRequest]], taken: Mapping[int, WorkerSlot]
    ) -> dict[int, WorkerSlot]:
        state, queued = self._link.state, waiting()
        self.devices.update(state)
        self._requirements = {job_id: each for job_id, each in self._requirements.items() if job_id in queued}
        self._failures = {job_id: each for job_id, each in self._failures.items() if job_id in queued}
        self._drop_ended(state, queued, taken)
        if not state.problem:
            self._ask(state, queued)
        slots = {}
        for job_id, request in list(self._requests.items()):
            if request.workers or not (granted := state.granted.get(request.id)):
                continue
            if granted.failure:
                self._fail(job_id, f"A worker could not start: {granted.failure}.")
            elif granted.endpoints and (slot := self._connect(job_id, granted.endpoints, state)):
                slots[job_id] = slot
        self._link.request({request.id: request.demand for request in self._requests.values()})
        return slots

    def threads(self, taken: Mapping[int, WorkerSlot]) -> Mapping[int, int | None]:
        return {job_id: self._requests[job_id].demand.cores for job_id in taken}

    def close(self) -> None:
        self._link.close()

    def _drop_ended(self, state: ClusterState, queued: Container[int], taken: Container[int]) -> None:
        alive = {node.id for node in state.nodes}
        for job_id, request in list(self._requests.items()):
            if job_id not in (taken if request.workers else queued):
                del self._requests[job_id]
                self._turn_ends = time.monotonic() + _SECONDS_AHEAD
            for worker in request.workers:
                if worker.node_id not in alive:
                    worker.mark_lost()

    def _ask(self, state: ClusterState, queued: Mapping[int, DeviceRequest]) -> None:
        """Makes only the first of equal demands, and gives each a head start, since Ray keeps no order."""
        reasons: dict[int, str] = {}
        asked: set[Demand] = set()
        considered: Counter[DeviceRequest] = Counter()
        for job_id, asked_for in queued.items():
            request = self._requests.pop(job_id, None)
            if not request and considered[asked_for] >= _MAX_CONSIDERED:
                continue
            if isinstance(demand := self._demand(job_id, asked_for, state), str):
                reasons[job_id] = demand
                continue
            considered[asked_for] += 1
            if request and request.id in state.granted and resources.still_suits(request.demand, demand):
                self._requests[job_id] = request
                continue
            reasons[job_id] = resources.why_waiting(demand)
            if demand in asked:
                continue
            if request and request.demand == demand:
                self._requests[job_id] = request
            elif not asked or time.monotonic() >= self._turn_ends:
                self._requests[job_id] = _Request(next(self._request_ids), demand)
                self._turn_ends = time.monotonic() + _SECONDS_AHEAD
            asked.add(demand)
        self._reasons = reasons

    def _demand(self, job_id: int, asked_for: DeviceRequest, state: ClusterState) -> Demand | str:
        until, failure = self._failures.get(job_id, (0, ""))
        if time.monotonic() < until:
            return failure
        if job_id not in self._requirements:
            self._requirements[job_id] = requirements_of(self._store, self._library, job_id)
        device, replicas, _ = asked_for
        return resources.demand_for(device, replicas, self._requirements[job_id], state.nodes, self._workers)

    def _connect(self, job_id: int, endpoints: Sequence[Endpoint], state: ClusterState) -> WorkerSlot | None:
        request, names = self._requests[job_id], {node.id: node.name for node in state.nodes}
        nodes = tuple(names.get(endpoint.node_id, endpoint.host) for endpoint in endpoints)
        with ExitStack() as opened:
            workers = []
            for endpoint, node in zip(endpoints, nodes, strict=True):
                try:
                    workers.append(opened.enter_context(closing(RemoteWorker(endpoint, node, self._offers))))
                except OSError as error:
                    self._fail(
                        job_id,
                        f"The server cannot reach its worker on `{node}`, "
                        f"at {endpoint.host}:{endpoint.port}: {error.strerror or error}. "
                        "Check that no firewall is between them.",
                    )
                    return None
            opened.pop_all()
        request.workers = workers
        worker = ReplicaGroup(workers) if workers[1:] else workers[0]
        return WorkerSlot(worker, "cuda" if request.demand.gpus else "cpu", tuple(dict.fromkeys(nodes)))

    def _fail(self, job_id: int, reason: str) -> None:
        logger.warning("Job %d: %s", job_id, reason)
        self._failures[job_id] = time.monotonic() + _SECONDS_AFTER_FAILURE, reason
        self._reasons = self._reasons | {job_id: reason}
        del self._requests[job_id]
