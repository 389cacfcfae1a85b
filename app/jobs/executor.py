"""Where workers run. The supervisor knows these two protocols, and not which kind of either it has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from app.jobs.devices import Devices, Node
from app.store.attempts import DeviceRequest


class Worker(Protocol):
    """The server's end of whatever trains one job. `app.background.process.Child` is one."""

    @property
    def pid(self) -> int: ...

    def send(self, message: object) -> None:
        """Send, unless the worker is gone: `receive` is what reports that."""

    def receive(self, usual_seconds: float | None = None) -> Any:
        """The next event. Raises ChildDiedError."""

    def kill(self) -> None:
        """From any thread, and as often as one likes. A `receive` that waits then raises."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class WorkerSlot:
    """A worker that is ready for its assignment."""

    worker: Worker
    device: str
    nodes: tuple[str, ...] = ()
    """The names of a cluster's nodes that it is on."""


class Executor(Protocol):
    """`slot` and `threads` are called by one thread, at least once a second."""

    @property
    def cluster(self) -> str | None:
        """Its address, if there is one."""

    @property
    def problem(self) -> str | None:
        """Why no job can start."""

    @property
    def devices(self) -> Devices: ...

    @property
    def capacity(self) -> int:
        """How many jobs can run at once."""

    def nodes(self) -> list[Node]: ...

    def waits_for(self, job_id: int) -> str | None:
        """What keeps a queued job from starting, if that is more than the jobs before it."""

    def assign(
        self, waiting: Callable[[], Mapping[int, DeviceRequest]], taken: Mapping[int, WorkerSlot]
    ) -> dict[int, WorkerSlot]:
        """Workers for those jobs that can start now. The caller closes them."""

    def threads(self, taken: Mapping[int, WorkerSlot]) -> Mapping[int, int | None]:
        """By job, with None for every core."""

    def close(self) -> None:
        """Called once the seats' workers have been closed."""
