"""Declares the messages between the server and the driver, and between the server and an actor."""

from dataclasses import dataclass, field
from typing import Any

LOCAL = "local"
SECRET_BYTES = 32


@dataclass(frozen=True)
class ClusterConfig:
    """The server sends this first to the driver, which hands it on to each actor."""

    address: str
    hang_seconds: float
    variables: dict[str, str]
    """These environment variables are set for each worker."""


@dataclass(frozen=True)
class Demand:
    """Each of a job's replicas needs so much, on one of these nodes."""

    replicas: int
    cores: int
    gpus: int
    memory_bytes: int
    node_ids: tuple[str, ...]


Demands = dict[int, Demand]
"""The server names all that it wants reserved, by request id. What it no longer names is given back."""


@dataclass(frozen=True)
class RayNode:
    id: str
    name: str
    address: str
    cores: int
    gpus: int
    memory_bytes: int
    devices: list[dict[str, Any]] = field(default_factory=list)
    """The list is empty until the node has been found usable."""
    problem: str | None = None


@dataclass(frozen=True)
class Endpoint:
    """An actor listens for the server here."""

    node_id: str
    host: str
    port: int
    secret: bytes
    pid: int


@dataclass(frozen=True)
class Reservation:
    """Ray has granted a demand. Its actors are starting until it has endpoints or a failure."""

    endpoints: tuple[Endpoint, ...] = ()
    failure: str | None = None


@dataclass(frozen=True)
class ClusterState:
    """The driver reports this state of the cluster."""

    nodes: tuple[RayNode, ...] = ()
    granted: dict[int, Reservation] = field(default_factory=dict)
    problem: str | None = None


@dataclass(frozen=True)
class DatasetOffer:
    """The server offers a dataset. The actor answers whether it lacks it, and if so the bytes follow."""

    digest: str
    sizes: dict[str, int]
    max_cached_bytes: int


@dataclass(frozen=True)
class NextEvent:
    """Asks for one event. An actor reads none unasked, so a slow server holds its worker back."""

    usual_seconds: float | None


@dataclass(frozen=True)
class Heartbeat:
    """The actor has no answer yet, but is there."""


@dataclass(frozen=True)
class WorkerDied:
    how: str
    """`how` completes a sentence that begins with "The worker"."""
