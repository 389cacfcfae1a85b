"""What passes between the supervisor and a worker."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

from numpy.typing import NDArray

from app.learning.metrics import Baseline
from app.learning.recipe import Recipe
from engine.backends.mesh import Address
from engine.formats import StreamedTensor

Arrays = dict[str, NDArray[Any]]

LOSS_TYPE = "<f4"  # as stored
_MAX_BYTES_SENT_WHOLE = 150 << 20


@dataclass(frozen=True)
class Post:
    """A worker's place among replicas, and what they know each other by."""

    rank: int
    secret: bytes


@dataclass(frozen=True)
class Assignment:
    """All that a worker needs; it never opens the database."""

    spec: dict[str, Any]
    graph: dict[str, Any]
    recipe: Recipe
    dataset: Path
    scratch: Path
    weights: Arrays
    """Those to go on from, those of `init_from`, or none."""
    state: Arrays
    """The trainer's, if the job is going on from a snapshot."""
    save_seconds: float = math.inf
    """How long to train between snapshots within an epoch."""
    post: Post | None = None
    host: str = "127.0.0.1"
    """Where the other replicas can reach this one."""


@dataclass(frozen=True)
class Orders:
    """What the supervisor may change while a worker runs."""

    threads: int | None = None
    """None is every core."""
    stop: bool = False
    health_wanted: bool = False
    replicas: tuple[Address, ...] = ()
    """By rank, once all are listening."""


@dataclass(frozen=True)
class Listening:
    """A replica's first event."""

    address: Address


@dataclass(frozen=True)
class Lost:
    """A replica's last event, if it lost another. The message completes "It ..."."""

    message: str


@dataclass(frozen=True)
class Started:
    backend: str
    baseline: Baseline


@dataclass(frozen=True)
class Noted:
    """The engine had to take a slower way."""

    message: str


@dataclass(frozen=True)
class Expected:
    """How long such work took the last time. If the next event takes far longer, the worker is stuck."""

    seconds: float


@dataclass(frozen=True)
class Losses:
    """Of each step since the last such event."""

    values: NDArray[Any]


@dataclass(frozen=True)
class Health:
    step: int
    layers: list[dict[str, Any]]


@dataclass(frozen=True)
class Timed:
    """Each layer's seconds in a step, as the mean of so many."""

    steps: int
    layers: list[dict[str, Any]]


@dataclass(frozen=True)
class Progress:
    """Counts are as in a job: `epoch` is those finished, and `step` is all steps so far."""

    epoch: int
    step: int
    steps_per_epoch: int
    loss: float
    samples_per_second: float


@dataclass
class Snapshot:
    """All that it takes to go on: at the end of an epoch with its metrics, or within one with none."""

    epoch: int
    step: int
    metrics: dict[str, float]
    samples_per_second: float
    weights: Arrays
    """The frozen ones never change, so they are in a worker's first snapshot alone."""
    trainable: frozenset[str]
    frozen: frozenset[str]
    state: Arrays

    def for_server(self) -> Self:
        """A small one goes whole, so the worker trains on while it is stored. A large one is streamed."""
        if (
            sum(each.nbytes for each in (*self.weights.values(), *self.state.values()))
            <= _MAX_BYTES_SENT_WHOLE
        ):
            return self
        weights, state = (
            cast(Arrays, {name: StreamedTensor.of(name, array) for name, array in arrays.items()})
            for arrays in (self.weights, self.state)
        )
        return replace(self, weights=weights, state=state)

    def describe(self, monitor: str) -> str:
        if not self.metrics:
            return f"Saved at step {self.step:,}, within epoch {self.epoch + 1:,}."
        names = [name for name in dict.fromkeys(("loss", "val_loss", monitor)) if name in self.metrics]
        figures = ", ".join(f"{name} {figure(self.metrics[name])}" for name in names)
        return f"Epoch {self.epoch:,}: {figures}, {self.samples_per_second:,.0f} samples a second."


@dataclass(frozen=True)
class StoppedEarly:
    """It follows from the last snapshot alone, so a worker that goes on from there says it again."""


@dataclass(frozen=True)
class Ended:
    """The last event."""

    error: str | None = None


Event = Started | Noted | Expected | Losses | Health | Timed | Progress | Snapshot | StoppedEarly | Ended
ReplicaEvent = Event | Listening | Lost


def figure(value: float) -> str:
    """Four digits, but a price is written out."""
    return f"{value:,.0f}" if 9999 < abs(value) < 1e12 else f"{value:.4g}"
