"""Says what a job may train on: the server's own machine, or the nodes of a cluster."""

import socket
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

from app.errors import Refusal
from app.limits import machine_memory
from engine import backends
from engine.backends.cores import core_count
from engine.backends.cuda.probe import find_gpus
from engine.kernels.dtypes import Precision


class Devices(Protocol):
    def offered(self) -> list[dict[str, Any]]:
        """Returns each device's `name`, `backend`, `description` and `precisions`."""

    def backend_for(self, device: str) -> str:
        """Returns a device's backend, and refuses a device that is not there."""

    def precisions_of(self, device: str) -> list[Precision]: ...

    def check_precision(self, device: str, precision: str) -> None: ...

    def check_replicas(self, device: str, replicas: int) -> None: ...


class _LocalDevices:
    offered = staticmethod(cache(backends.devices))
    backend_for = staticmethod(backends.backend_for)
    precisions_of = staticmethod(backends.precisions_of)
    check_precision = staticmethod(backends.check_precision)

    def check_replicas(self, device: str, replicas: int) -> None:
        if replicas == 1:
            return
        if device.startswith("cuda:"):
            raise Refusal("Each of the `replicas` takes a GPU of its own, so set `device` to `cuda`.")
        if self.backend_for(device) == "cuda":
            unit, maximum = "GPU", len(find_gpus().found)
        else:  # Two may be tried out anywhere.
            unit, maximum = "core", max(2, core_count())
        if replicas > maximum:
            raise Refusal(
                f"Each of the {replicas} `replicas` needs a {unit} of its own, and this machine can run "
                f"{maximum}. Use fewer, or a cluster (`--ray`)."
            )


LOCAL_DEVICES: Devices = _LocalDevices()
HOSTNAME = socket.gethostname()


@dataclass(frozen=True)
class Node:
    name: str
    address: str | None
    cores: int
    memory_bytes: int
    devices: list[dict[str, Any]]
    problem: str | None = None
    """`problem` says why the node takes no jobs, or none on its GPUs."""


def local_node() -> Node:
    return Node(HOSTNAME, None, core_count(), machine_memory(), LOCAL_DEVICES.offered(), find_gpus().problem)
