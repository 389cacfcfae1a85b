"""One workload on both sides, in turns."""

import statistics
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from benchmarks.cpu.cases import CASES
from benchmarks.cpu.jobs import Job, Site
from benchmarks.cpu.memory import peak_bytes
from benchmarks.cpu.rivals import Kind, Rival

SECONDS_PER_TURN = 0.4
SECONDS_TO_SETTLE = 0.1  # for the side that has just had its turn to finish saving or spinning
MIN_ROUNDS = 2
SECONDS_FOR_ROUNDS = 20


@dataclass(frozen=True)
class Result:
    ours: float
    """Seconds a step, as are `theirs`."""
    theirs: dict[Kind, float]
    first_step: float
    our_bytes: int
    their_bytes: int
    """Of the leanest rival, in all its life."""

    @property
    def ratio(self) -> float:
        return min(self.theirs.values()) / self.ours


def race(name: str, site: Site, rivals: Sequence[Rival], rounds: int) -> Result:
    """Each side's median round counts. A slow workload gets fewer rounds."""
    case = CASES[name]
    request = site.request_for(case)
    for rival in rivals:
        rival.load(name)
    site.empty_cache()
    with closing(Job(site.api, request)) as job:
        job.train_for(0)
        start = time.perf_counter()
        times: list[list[float]] = []
        while len(times) < rounds and (
            len(times) < MIN_ROUNDS or time.perf_counter() - start < SECONDS_FOR_ROUNDS
        ):
            with job.stopped():
                theirs = [_turn(rival) for rival in rivals]
                time.sleep(SECONDS_TO_SETTLE)
            times.append([job.train_for(SECONDS_PER_TURN), *theirs])
        our_bytes = job.peak_bytes()
        job.cancel()
        if job.shapes() != {spec.name: spec.shape for spec in case.network().state_specs()}:
            raise SystemExit(f"Bound to its data, {name} is not the network that the peers trained.")
    ours, *theirs = map(statistics.median, zip(*times, strict=True))
    by_kind = {rival.kind: seconds for rival, seconds in zip(rivals, theirs, strict=True)}
    their_bytes = min(peak_bytes(rival.pid) for rival in rivals)
    return Result(ours, by_kind, job.first_step_seconds, our_bytes, their_bytes)


def _turn(rival: Rival) -> float:
    time.sleep(SECONDS_TO_SETTLE)
    return rival.train_for(SECONDS_PER_TURN)
