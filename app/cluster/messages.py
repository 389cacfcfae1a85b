"""What passes between the server and the driver, and between the server and an actor."""

from dataclasses import dataclass, field
from typing import Any

LOCAL = "local"
SECRET_BYTES = 32


@dataclass(frozen=True)
class Terms:
    """The server's first message to the driver, which hands it on to each actor."""

    address: str
    hang_seconds: float
    variables: dict[str, str]
    """Set for each worker."""


@dataclass(frozen=True)
class Demand:
    """Each of a job's replicas needs so much, on one of these nodes."""

    replicas: int
    cores: int
    gpus: int
    memory_bytes: int
    node_ids: tuple[str, ...]


Wanted = dict[int, Demand]
"""All that the server wants reserved, by ticket. What it no longer names is given back."""


@dataclass(frozen=True)
class RayNode:
    id: str
    name: str
    address: str
    cores: int
    gpus: int
    memory_bytes: int
    devices: list[dict[str, Any]] = field(default_factory=list)
    """Empty until the node has been found fit."""
    problem: str | None = None


@dataclass(frozen=True)
class Endpoint:
    """Where an actor listens for the server."""

    node_id: str
    host: str
    port: int
    secret: bytes
    pid: int


@dataclass(frozen=True)
class Reservation:
    """One that Ray has granted. Its actors are starting until it has doors or a failure."""

    doors: tuple[Endpoint, ...] = ()
    failure: str | None = None


@dataclass(frozen=True)
class View:
    """The cluster as the driver sees it."""

    nodes: tuple[RayNode, ...] = ()
    granted: dict[int, Reservation] = field(default_factory=dict)
    problem: str | None = None


@dataclass(frozen=True)
class Offer:
    """A dataset. The actor answers whether it lacks it, and if so the files' bytes follow."""

    digest: str
    sizes: dict[str, int]
    most_cached_bytes: int


@dataclass(frozen=True)
class Next:
    """Asks for one event. An actor reads none unasked, so a slow server holds its worker back."""

    usual_seconds: float | None


@dataclass(frozen=True)
class Heartbeat:
    """The actor has no answer yet, but is there."""


@dataclass(frozen=True)
class Died:
    how: str
    """It completes "It ..."."""
