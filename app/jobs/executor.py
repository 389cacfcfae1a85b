"""Declares what the supervisor needs of workers and of whatever starts them, locally or on Ray."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from app.jobs.devices import Devices, Node
from app.store.attempts import DeviceRequest


class Worker(Protocol):
    """A worker is the server's end of whatever trains one job, such as a `Child`."""

    @property
    def pid(self) -> int: ...

    def send(self, message: object) -> None:
        """Sends a message, unless the worker is gone: `receive` is what reports that."""

    def receive(self, usual_seconds: float | None = None) -> Any:
        """Returns the next event, or raises ChildDiedError."""

    def kill(self) -> None:
        """Kills the worker, from any thread and any number of times. A waiting `receive` then raises."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class WorkerSlot:
    """A slot holds a worker that is ready for its assignment."""

    worker: Worker
    device: str
    nodes: tuple[str, ...] = ()
    """On a cluster, these are the names of the worker's nodes."""


class Executor(Protocol):
    """One thread calls `assign` and `threads`, at least once a second."""

    @property
    def cluster(self) -> str | None:
        """Returns the cluster's address, if there is a cluster."""

    @property
    def problem(self) -> str | None:
        """Returns why no job can start, if none can."""

    @property
    def devices(self) -> Devices: ...

    @property
    def capacity(self) -> int:
        """Returns how many jobs can run at once, which is at least one."""

    def nodes(self) -> list[Node]: ...

    def waits_for(self, job_id: int) -> str | None:
        """Returns what keeps a queued job from starting, if that is more than the jobs before it."""

    def assign(
        self, waiting: Callable[[], Mapping[int, DeviceRequest]], taken: Mapping[int, WorkerSlot]
    ) -> dict[int, WorkerSlot]:
        """Returns workers for the jobs that can start now. The caller closes them."""

    def threads(self, taken: Mapping[int, WorkerSlot]) -> Mapping[int, int | None]:
        """Returns each job's number of threads, with None for every core."""

    def close(self) -> None:
        """Frees all that is left, once the slots' workers have been closed."""
