"""Trains the members of an ensemble in one compiled step, which each runs over its own variables.

A step is planned and compiled once however many members there are, and a member gets the bits that it would
get alone. Small members run side by side, each on a core of its own, where they never wait for each other.
"""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from statistics import fmean

import numpy as np

from engine.backends import open_backend
from engine.backends.cores import core_count
from engine.core.graph import Graph
from engine.core.plan_cache import SharedPlans
from engine.core.session import Session
from engine.core.variable import CopyOrder
from engine.kernels.dtypes import Array, Precision
from engine.layers.ensemble import of_all_members, of_member
from engine.layers.network import Network
from engine.train.batch_order import BatchShape, Lengths
from engine.train.ensemble_predictor import MEMBER, EnsemblePredictor
from engine.train.examples import Examples
from engine.train.health import LayerHealth
from engine.train.replica import Replica
from engine.train.timing import Timing, timing_of
from engine.train.trainer import Progress, Trainer

MAX_SMALL_BYTES = 2**24
"""A member is small if a batch's activations take no more. Side by side, each needs an arena of its own."""

MakeMember = Callable[[Session, int], Trainer]
"""Makes a member's trainer in a session, on a number of threads."""


def member_seed(seed: int, number: int) -> int:
    """Returns the seed for a member's order of rows and its random layers."""
    return int(np.random.SeedSequence([seed % 2**64, number]).generate_state(1)[0])


def is_small(network: Network, batch_size: int) -> bool:
    with Graph().as_default():
        calls = network.calls(*network.placeholders(batch_size))
    outputs = {output for call in calls for output in call.outputs}
    return sum(output.size * output.dtype.itemsize for output in outputs) <= MAX_SMALL_BYTES


class EnsembleTrainer:
    """Offers what a `Trainer` does, for members that all take equally many steps in an epoch."""

    def __init__(
        self,
        members: Sequence[MakeMember],
        *,
        side_by_side: bool,
        device: str = "auto",
        threads: int | None = None,
        precision: Precision = "fp32",
    ) -> None:
        """Unless `side_by_side` on a CPU, the members take turns in one arena, each on all the threads."""
        threads, plans = threads or core_count(), SharedPlans()
        backend = open_backend(device, threads, precision)
        self._lanes = min(len(members), threads) if side_by_side and backend.name == "cpu" else 1
        threads //= self._lanes
        shared, self.members = Session(backend, plans), list[Trainer]()
        for make in members:
            session = Session(open_backend(device, threads), plans) if self._lanes > 1 else shared
            self.members.append(member := make(session, threads))
            if backend.is_accelerator:  # It takes its memory now, so that the next is budgeted with the rest.
                member.runner(*member.shapes[0])
        first = self.members[0]
        self.backend, self.notes, self.runs_ahead = first.backend, first.notes, first.runs_ahead
        self.steps_per_epoch = first.steps_per_epoch
        if any(member.steps_per_epoch != self.steps_per_epoch for member in self.members):
            raise ValueError("the members of an ensemble need equally long epochs")
        self._pool = ThreadPoolExecutor(self._lanes, "members") if self._lanes > 1 else None
        predictors = [member.predictor for member in self.members]
        self.predictor = EnsemblePredictor(predictors, self._pool)

    @property
    def step(self) -> int:
        return self.members[0].step

    @property
    def epoch(self) -> int:
        return self.members[0].epoch

    @property
    def should_stop(self) -> bool:
        return self.members[0].should_stop

    def uncompiled(self, max_steps: int) -> list[BatchShape]:
        return list(dict.fromkeys(shape for member in self.members for shape in member.uncompiled(max_steps)))

    def runner(self, rows: int, lengths: Lengths = ()) -> None:
        """Compiles the step for batches of this shape, and loads it for the members that have such."""
        for member in self.members:
            if BatchShape(rows, lengths) in member.shapes:
                member.runner(rows, lengths)

    def advance(self, max_steps: int) -> Progress:
        return self.start(max_steps)()

    def start(self, max_steps: int) -> Callable[[], Progress]:
        """Starts so many steps of every member. It reports the sum of their rows, and their mean loss."""
        steps = max(1, min(max_steps, self.steps_per_epoch - self.step % self.steps_per_epoch))
        for shape in self.uncompiled(steps):
            self.runner(*shape)
        calls = self._start_members(steps)
        return lambda: _mean([[wait() for wait in own] for own in calls])

    def _start_members(self, steps: int) -> list[list[Callable[[], Progress]]]:
        """Starts each member's steps in as many calls as it takes for the cores to share them evenly."""
        # Replicas must come to each member's exchange in one order, however their own calls divide the steps.
        is_replica = isinstance(self.members[0], Replica)
        pieces = steps if is_replica else min(steps, self._lanes // math.gcd(self._lanes, len(self.members)))
        calls: list[list[Callable[[], Progress]]] = [[] for _ in self.members]
        locks = [threading.Lock() for _ in self.members]

        def run(task: tuple[int, int]) -> None:
            piece, number = task
            with locks[number]:
                calls[number].append(self.members[number].start((steps + piece) // pieces))

        tasks = product(range(pieces), range(len(self.members)))
        list(self._pool.map(run, tasks) if self._pool else map(run, tasks))
        return calls

    def measure_terms(self, examples: Examples) -> dict[str, float]:
        """Returns each term's mean over examples that are marked with the members that hold them out."""
        rows, means = examples.row_numbers(), dict[str, float]()
        numbers = examples.inputs[MEMBER][rows]
        for number in np.unique(numbers):
            own = rows[numbers == number]
            for name, mean in self.members[number].measure_terms(replace(examples, rows=own)).items():
                means[name] = means.get(name, 0) + mean * len(own) / len(rows)
        return means

    def health(self) -> list[LayerHealth]:
        """Returns the statistics of the first member's layers."""
        return self.members[0].health()

    def timing(self) -> Timing | None:
        """Returns the time of one step of all the members, as it follows from the first one's."""
        first, turns = self.members[0], len(self.members) / self._lanes
        if (timing := first.timing()) is None:
            return None
        return timing_of(
            first.network, timing.steps, [(label, turns * each) for label, each in timing.kernels]
        )

    def observe(self, value: float, higher_is_better: bool = False) -> None:
        for member in self.members:
            member.observe(value, higher_is_better)

    def weights(self, *, with_frozen: bool = True, order: CopyOrder = "C") -> dict[str, Array]:
        return of_all_members(
            [member.weights(with_frozen=with_frozen, order=order) for member in self.members]
        )

    def state(self, order: CopyOrder = "C") -> dict[str, Array]:
        return of_all_members([member.state(order) for member in self.members])

    def restore(self, state: Mapping[str, Array]) -> None:
        for number, member in enumerate(self.members):
            member.restore(of_member(state, number, len(self.members)))


AnyTrainer = Trainer | EnsembleTrainer


def _mean(members: Sequence[Sequence[Progress]]) -> Progress:
    """Returns the progress of an ensemble, given that of each call of each member."""
    lasts = [calls[-1] for calls in members]
    accuracies = [last.accuracy for last in lasts if last.accuracy is not None]
    return replace(
        lasts[0],
        rows=sum(call.rows for calls in members for call in calls),
        loss=fmean(last.loss for last in lasts),
        parts={name: fmean(last.parts[name] for last in lasts) for name in lasts[0].parts},
        accuracy=fmean(accuracies) if accuracies else None,
        losses=np.mean([np.concatenate([call.losses for call in calls]) for calls in members], axis=0),
    )
