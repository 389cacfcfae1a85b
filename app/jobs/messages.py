"""What passes between the supervisor and a worker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from app.checkpoints.recipe import Recipe

Arrays = dict[str, NDArray[Any]]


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


@dataclass(frozen=True)
class Orders:
    """What the supervisor may change while a worker runs."""

    threads: int | None = None
    """None is every core."""
    stop: bool = False


@dataclass(frozen=True)
class Started:
    backend: str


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
    trainable: frozenset[str]
    state: Arrays


@dataclass(frozen=True)
class StoppedEarly:
    """It follows from the last snapshot alone, so a worker that goes on from there says it again."""


@dataclass(frozen=True)
class Ended:
    """The last event."""

    error: str | None = None


Event = Started | Progress | Snapshot | StoppedEarly | Ended
