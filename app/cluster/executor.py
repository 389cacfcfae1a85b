"""Asking Ray for workers, in the order of the queue."""

import itertools
import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from app.cluster import demands
from app.cluster.devices import ClusterDevices
from app.cluster.link import Link
from app.cluster.messages import LOCAL, Demand, Door, View
from app.cluster.needs import Needs, needs_of
from app.cluster.remote import RemoteWorker, Shipper
from app.data.library import Library
from app.jobs.devices import Node
from app.jobs.executor import Seat
from app.jobs.group import Group
from app.store import Store
from app.store.jobs import Wish

logger = logging.getLogger(__name__)

_MOST_CONSIDERED = 16  # of the jobs that could run on one kind of device, so that a long queue costs little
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
        return demands.capacity(self._link.view.nodes, self._workers)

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

    def seat(self, waiting: Callable[[], Mapping[int, Wish]], taken: Mapping[int, Seat]) -> dict[int, Seat]:
        view, wishes = self._link.view, waiting()
        self.devices.note(view)
        self._needs = {job_id: needs for job_id, needs in self._needs.items() if job_id in wishes}
        self._failures = {job_id: each for job_id, each in self._failures.items() if job_id in wishes}
        self._drop_ended(view, wishes, taken)
        if not view.problem:
            self._ask(view, wishes)
        seats = {}
        for job_id, request in list(self._requests.items()):
            if request.workers or not (granted := view.granted.get(request.ticket)):
                continue
            if granted.failure:
                self._fail(job_id, f"A worker could not start: {granted.failure}.")
            elif granted.doors and (seat := self._enter(job_id, granted.doors, view)):
                seats[job_id] = seat
        self._link.want({request.ticket: request.demand for request in self._requests.values()})
        return seats

    def threads(self, taken: Mapping[int, Seat]) -> Mapping[int, int | None]:
        return {job_id: self._requests[job_id].demand.cores for job_id in taken}

    def close(self) -> None:
        self._link.close()

    def _drop_ended(self, view: View, wishes: Mapping[int, Wish], taken: Mapping[int, Seat]) -> None:
        alive = {node.id for node in view.nodes}
        for job_id, request in list(self._requests.items()):
            if job_id not in (taken if request.workers else wishes):
                del self._requests[job_id]
                self._turn_ends = time.monotonic() + _SECONDS_AHEAD
            for worker in request.workers:
                if worker.node_id not in alive:
                    worker.lose()

    def _ask(self, view: View, wishes: Mapping[int, Wish]) -> None:
        """Ray keeps no order. So only the first of equal demands is made, with a start on the next."""
        reasons: dict[int, str] = {}
        asked: set[Demand] = set()
        considered: Counter[Wish] = Counter()
        for job_id, wish in wishes.items():
            request = self._requests.pop(job_id, None)
            if not request and considered[wish] >= _MOST_CONSIDERED:
                continue
            if isinstance(demand := self._demand(job_id, wish, view), str):
                reasons[job_id] = demand
                continue
            considered[wish] += 1
            if request and request.ticket in view.granted and demands.still_suits(request.demand, demand):
                self._requests[job_id] = request
                continue
            reasons[job_id] = demands.why_waiting(demand)
            if demand in asked:
                continue
            if request and request.demand == demand:
                self._requests[job_id] = request
            elif not asked or time.monotonic() >= self._turn_ends:
                self._requests[job_id] = _Request(next(self._tickets), demand)
                self._turn_ends = time.monotonic() + _SECONDS_AHEAD
            asked.add(demand)
        self._reasons = reasons

    def _demand(self, job_id: int, wish: Wish, view: View) -> Demand | str:
        until, failure = self._failures.get(job_id, (0, ""))
        if time.monotonic() < until:
            return failure
        if job_id not in self._needs:
            self._needs[job_id] = needs_of(self._store, self._library, job_id)
        return demands.demand_for(wish.device, wish.replicas, self._needs[job_id], view.nodes, self._workers)

    def _enter(self, job_id: int, doors: tuple[Door, ...], view: View) -> Seat | None:
        request, names = self._requests[job_id], {node.id: node.name for node in view.nodes}
        nodes = tuple(names.get(door.node_id, door.host) for door in doors)
        with ExitStack() as opened:
            workers = []
            for door, node in zip(doors, nodes, strict=True):
                try:
                    workers.append(opened.enter_context(closing(RemoteWorker(door, node, self._shipper))))
                except OSError as error:
                    self._fail(
                        job_id,
                        f"The server cannot reach its worker on `{node}`, at {door.host}:{door.port}: "
                        f"{error.strerror or error}. Check that no firewall is between them.",
                    )
                    return None
            opened.pop_all()
        request.workers = workers
        worker = Group(workers) if workers[1:] else workers[0]
        return Seat(worker, "cuda" if request.demand.gpus else "cpu", tuple(dict.fromkeys(nodes)))

    def _fail(self, job_id: int, reason: str) -> None:
        logger.warning("Job %d: %s", job_id, reason)
        self._failures[job_id] = time.monotonic() + _SECONDS_AFTER_FAILURE, reason
        self._reasons = self._reasons | {job_id: reason}
        del self._requests[job_id]
