"""Asking Ray for workers, in the order of the queue."""

import itertools
import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from app.cluster import resources
from app.cluster.devices import ClusterDevices
from app.cluster.link import Link
from app.cluster.memory_estimate import Needs, needs_of
from app.cluster.messages import LOCAL, Demand, Endpoint, View
from app.cluster.remote import RemoteWorker, Shipper
from app.data.library import Library
from app.jobs.devices import Node
from app.jobs.executor import WorkerSlot
from app.jobs.group import Group
from app.store import Store
from app.store.attempts import DeviceRequest

logger = logging.getLogger(__name__)

_MAX_CONSIDERED = 16  # of the jobs that could run on one kind of device, so that a long queue costs little
_SECONDS_AHEAD = 2  # Ray tries a waiting request again within a second, and a new one would pass it.
_SECONDS_AFTER_FAILURE = 10


@dataclass
class _Request:
    ticket: int
    demand: Demand
    workers: list[RemoteWorker] = field(default_factory=list)


class RayExecutor:
    def __init__(
        self, address: str, workers: int | None, store: Store, library: Library, wake: Callable[[], None]
    ) -> None:
        self.cluster, self.devices = address, ClusterDevices()
        self._workers, self._store, self._library = workers or 1, store, library
        self._shipper = None if address == LOCAL else Shipper()
        self._tickets = itertools.count()
        self._requests: dict[int, _Request] = {}
        self._needs: dict[int, Needs] = {}
        self._failures: dict[int, tuple[float, str]] = {}
        self._reasons: dict[int, str] = {}
        self._turn_ends = 0.0
        self._link = Link(address, wake)

    @property
    def capacity(self) -> int:
        return resources.capacity(self._link.view.nodes, self._workers)

    @property
    def problem(self) -> str | None:
        return self._link.view.problem

    def nodes(self) -> list[Node]:
        return [
            Node(node.name, node.address, node.cores, node.memory_bytes, node.devices, node.problem)
            for node in self._link.view.nodes
        ]

    def waits_for(self, job_id: int) -> str | None:
        return self.problem or self._reasons.get(job_id)

    def assign(
        self, waiting: Callable[[], Mapping[int, DeviceRequest]], taken: Mapping[int, WorkerSlot]
    ) -> dict[int, WorkerSlot]:
        view, device_requests = self._link.view, waiting()
        self.devices.note(view)
        self._needs = {job_id: needs for job_id, needs in self._needs.items() if job_id in device_requests}
        self._failures = {
            job_id: each for job_id, each in self._failures.items() if job_id in device_requests
        }
        self._drop_ended(view, device_requests, taken)
        if not view.problem:
            self._ask(view, device_requests)
        seats = {}
        for job_id, request in list(self._requests.items()):
            if request.workers or not (granted := view.granted.get(request.ticket)):
                continue
            if granted.failure:
                self._fail(job_id, f"A worker could not start: {granted.failure}.")
            elif granted.doors and (assign := self._enter(job_id, granted.doors, view)):
                seats[job_id] = assign
        self._link.want({request.ticket: request.demand for request in self._requests.values()})
        return seats

    def threads(self, taken: Mapping[int, WorkerSlot]) -> Mapping[int, int | None]:
        return {job_id: self._requests[job_id].demand.cores for job_id in taken}

    def close(self) -> None:
        self._link.close()

    def _drop_ended(
        self, view: View, device_requests: Mapping[int, DeviceRequest], taken: Mapping[int, WorkerSlot]
    ) -> None:
        alive = {node.id for node in view.nodes}
        for job_id, request in list(self._requests.items()):
            if job_id not in (taken if request.workers else device_requests):
                del self._requests[job_id]
                self._turn_ends = time.monotonic() + _SECONDS_AHEAD
            for worker in request.workers:
                if worker.node_id not in alive:
                    worker.lose()

    def _ask(self, view: View, device_requests: Mapping[int, DeviceRequest]) -> None:
        """Ray keeps no order. So only the first of equal demands is made, with a start on the next."""
        reasons: dict[int, str] = {}
        asked: set[Demand] = set()
        considered: Counter[DeviceRequest] = Counter()
        for job_id, device_request in device_requests.items():
            request = self._requests.pop(job_id, None)
            if not request and considered[device_request] >= _MAX_CONSIDERED:
                continue
            if isinstance(demand := self._demand(job_id, device_request, view), str):
                reasons[job_id] = demand
                continue
            considered[device_request] += 1
            if request and request.ticket in view.granted and resources.still_suits(request.demand, demand):
                self._requests[job_id] = request
                continue
            reasons[job_id] = resources.why_waiting(demand)
            if demand in asked:
                continue
            if request and request.demand == demand:
                self._requests[job_id] = request
            elif not asked or time.monotonic() >= self._turn_ends:
                self._requests[job_id] = _Request(next(self._tickets), demand)
                self._turn_ends = time.monotonic() + _SECONDS_AHEAD
            asked.add(demand)
        self._reasons = reasons

    def _demand(self, job_id: int, device_request: DeviceRequest, view: View) -> Demand | str:
        until, failure = self._failures.get(job_id, (0, ""))
        if time.monotonic() < until:
            return failure
        if job_id not in self._needs:
            self._needs[job_id] = needs_of(self._store, self._library, job_id)
        return resources.demand_for(
            device_request.device, device_request.replicas, self._needs[job_id], view.nodes, self._workers
        )

    def _enter(self, job_id: int, doors: tuple[Endpoint, ...], view: View) -> WorkerSlot | None:
        request, names = self._requests[job_id], {node.id: node.name for node in view.nodes}
        nodes = tuple(names.get(endpoint.node_id, endpoint.host) for endpoint in doors)
        with ExitStack() as opened:
            workers = []
            for endpoint, node in zip(doors, nodes, strict=True):
                try:
                    workers.append(opened.enter_context(closing(RemoteWorker(endpoint, node, self._shipper))))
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
        worker = Group(workers) if workers[1:] else workers[0]
        return WorkerSlot(worker, "cuda" if request.demand.gpus else "cpu", tuple(dict.fromkeys(nodes)))

    def _fail(self, job_id: int, reason: str) -> None:
        logger.warning("Job %d: %s", job_id, reason)
        self._failures[job_id] = time.monotonic() + _SECONDS_AFTER_FAILURE, reason
        self._reasons = self._reasons | {job_id: reason}
        del self._requests[job_id]
