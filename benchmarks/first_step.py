"""Times how long a job waits for its first steps, through a real server: `python -m benchmarks.first_step`.

Name `resnet20`, or kinds of deep network such as `dense:500,5000`, to run only those.
"""

import sys
import time
from contextlib import closing
from typing import Any

from benchmarks.cpu.cases import CASES, Case
from benchmarks.cpu.jobs import Site, site
from benchmarks.cpu.rivals import Kind, Rival
from benchmarks.deep import deep_graph
from tests.support.client import job_body
from tests.support.data import npz

STEPS, ROUNDS, DEEP_BATCH_SIZE = 2, 3, 32
IDLE_SECONDS = 1.5  # A server with nothing to do starts the next job's worker in this time.
PARTS = ("resnet20", "dense:500,5000", "residual:500", "convolutions:500", "recurrent:500")


def request_for(place: Site, case: Case) -> dict[str, Any]:
    inputs, targets = case.data(case.network(), STEPS * case.batch_size)
    model, dataset = place.api.model(case.graph), place.api.dataset(npz(y=targets, **inputs))
    data = {"inputs": {name: name for name in inputs}, "validation": 0}
    return dict(job_body(model, dataset, "y", data, batch_size=case.batch_size, epochs=1))


def job_seconds(place: Site, request: dict[str, Any], idle_seconds: float = IDLE_SECONDS) -> float:
    """Returns the time from submitting a job until it has succeeded."""
    time.sleep(idle_seconds)
    start, job = time.perf_counter(), place.api.create("/jobs", request)
    while job["status"] in ("queued", "running"):
        time.sleep(max(0.02, (time.perf_counter() - start) / 50))
        job = place.api.get(f"/jobs/{job['id']}")
    if job["status"] != "succeeded":
        raise SystemExit(f"The job is {job['status']}: {job['error']}")
    return time.perf_counter() - start


def time_resnet20(place: Site) -> None:
    with closing(Rival(Kind.tuned, {}, place.scratch)) as rival:
        rival.load("resnet20")
        step = min(rival.train_for(0.4) for _ in range(ROUNDS))
    request, rounds = request_for(place, CASES["resnet20"]), []
    for _ in range(ROUNDS):
        place.empty_cache()
        rounds.append([job_seconds(place, request, idle) for idle in (IDLE_SECONDS, IDLE_SECONDS, 0)])
    print(f"resnet20, a job of {STEPS} steps. A step of tuned PyTorch takes {1000 * step:.0f} ms.")
    for title, *seconds in zip(("nothing cached", "again", "again, with no pause"), *rounds, strict=True):
        print(f"  {title:22}{min(seconds):6.2f} s {min(seconds) / step:6.1f} PyTorch steps", flush=True)


def time_deep(place: Site, kind: str, depths: list[int]) -> None:
    for layers in depths:
        request = request_for(place, Case(deep_graph(kind, layers), DEEP_BATCH_SIZE))
        place.empty_cache()
        first, again = job_seconds(place, request), job_seconds(place, request)
        print(
            f"{kind}, {layers:,} layers: {first:.1f} s with nothing cached "
            f"({1000 * first / layers:.1f} ms a layer), {again:.1f} s again",
            flush=True,
        )


def main() -> None:
    with site({}) as place:
        for part in sys.argv[1:] or PARTS:
            if part == "resnet20":
                time_resnet20(place)
            else:
                kind, _, depths = part.partition(":")
                time_deep(place, kind, [int(layers) for layers in depths.split(",")])


if __name__ == "__main__":
    main()
