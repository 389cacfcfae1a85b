"""Declares the messages that pass between the supervisor and a worker."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, cast

from numpy.typing import NDArray

from app.jobs.spec import ResolvedSettings
from app.learning.metrics import Baseline
from app.learning.recipe import Recipe
from app.learning.tasks import Target
from engine.backends.mesh import Address
from engine.formats import StreamedTensor

Arrays = dict[str, NDArray[Any]]

LOSS_DTYPE = "<f4"  # as stored
_MAX_BYTES_SENT_WHOLE = 150 << 20


@dataclass(frozen=True)
class ReplicaIdentity:
    """A replica has a rank in its group, and a secret that the group's members share."""

    rank: int
    secret: bytes


@dataclass(frozen=True)
class Assignment:
    """An assignment holds all that a worker needs, as it never opens the database."""

    settings: ResolvedSettings
    graph: dict[str, Any]
    recipe: Recipe
    dataset: Path
    scratch: Path
    weights: Arrays
    """`weights` are the last snapshot's, else those of `init_from`, else empty."""
    state: Arrays
    """The trainer's state is empty unless the job resumes from a snapshot."""
    save_seconds: float = math.inf
    """Within an epoch, the worker trains this long between snapshots."""
    replica: ReplicaIdentity | None = None
    host: str = "127.0.0.1"
    """The other replicas reach this one at this host."""
    feature_cache: Path | None = None
    """The features of frozen layers are kept here for other jobs. None keeps them within `scratch`."""
    judged_every: int | None = None
    """A sweep may stop its trial after every so many epochs, so those are saved at once."""


@dataclass(frozen=True)
class Commands:
    """The supervisor sends these whenever it changes how a worker should run."""

    threads: int | None = None
    """A worker whose `threads` is None uses every core."""
    stop: bool = False
    health_wanted: bool = False
    replicas: tuple[Address, ...] = ()
    """The replicas' addresses come in order of rank, once all are listening."""


@dataclass(frozen=True)
class Listening:
    """A replica first says where it listens."""

    address: Address


@dataclass(frozen=True)
class PeerLost:
    """A replica ends with this if it loses another. The message completes "It ..."."""

    message: str


@dataclass(frozen=True)
class FeatureProgress:
    """The frozen layers have given the features of so many rows, before the first step."""

    done: int
    rows: int


@dataclass(frozen=True)
class FeaturesReady:
    """The cache has the features of all the rows, of which this worker computed some."""

    computed: int
    rows: int

    def describe(self) -> str:
        return (
            f"The frozen layers ran on {self.computed:,} of {self.rows:,} rows. "
            "Every epoch reads their features from the cache."
        )


@dataclass(frozen=True)
class Started:
    backend: str


@dataclass(frozen=True)
class Notice:
    """A notice becomes a warning of the job, as when the engine takes a slower way."""

    message: str


@dataclass(frozen=True)
class ExpectedDuration:
    """The next work took this long last time. A worker that takes far longer is stuck."""

    seconds: float


@dataclass(frozen=True)
class Losses:
    """Holds the loss of each step since the last such event."""

    values: NDArray[Any]


@dataclass(frozen=True)
class HealthSample:
    step: int
    layers: list[dict[str, Any]]


@dataclass(frozen=True)
class LayerTimings:
    """Holds each layer's seconds in a step, averaged over `steps` steps."""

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
    """A snapshot holds all that resuming takes. It has metrics only at the end of an epoch."""

    epoch: int
    step: int
    metrics: dict[str, float]
    samples_per_second: float
    weights: Arrays
    """Frozen weights never change, so they are in a worker's first snapshot alone."""
    trainable: frozenset[str]
    frozen: frozenset[str]
    state: Arrays
    calibrated: dict[str, Target] = field(default_factory=dict)
    """These targets were calibrated for the weights. Without any, those of the last snapshot hold."""
    sample: str | None = None
    """A language model wrote this at the end of the epoch."""
    earlier: list["Snapshot"] = field(default_factory=list)
    """These epochs were held back. None has a state, and only one that beats this snapshot has weights."""

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (*self.weights.values(), *self.state.values()))

    @property
    def is_small(self) -> bool:
        return self.nbytes <= _MAX_BYTES_SENT_WHOLE

    def for_server(self) -> Self:
        """Returns a small snapshot whole, so that its worker need not wait, and a large one as streams."""
        if self.is_small:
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
        figures = ", ".join(f"{name} {format_metric(self.metrics[name])}" for name in names)
        return f"Epoch {self.epoch:,}: {figures}, {self.samples_per_second:,.0f} samples a second."


@dataclass(frozen=True)
class StoppedEarly:
    """Early stopping follows from the last snapshot, so a worker that resumes reports it again."""


@dataclass(frozen=True)
class Ended:
    """A worker ends with this event."""

    error: str | None = None


Event = (
    FeatureProgress
    | FeaturesReady
    | Started
    | Baseline
    | Notice
    | ExpectedDuration
    | Losses
    | HealthSample
    | LayerTimings
    | Progress
    | Snapshot
    | StoppedEarly
    | Ended
)
ReplicaEvent = Event | Listening | PeerLost


def format_metric(value: float) -> str:
    """Returns four significant digits, but writes out a large value such as a price."""
    return f"{value:,.0f}" if 9999 < abs(value) < 1e12 else f"{value:.4g}"
