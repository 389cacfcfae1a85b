"""Frozen ResNet-18 with and without the feature cache: `python -m benchmarks.frozen images.zip [EPOCHS]`.

The zip has a folder of images for each class. The backbone is downloaded, and the job is the suggested one.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from app.limits import FEATURE_CACHE
from benchmarks.serving import served
from tests.support.frozen import rows_computed
from tests.support.hub import SMALL, fetched


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    images: int
    """How many went through the backbone."""
    loss: float
    accuracy: float


def cpu_seconds(pid: int) -> float:
    """Returns the time of a process and of its children, whether they have ended or not."""
    server = psutil.Process(pid)
    return sum(sum(each.cpu_times()[:4]) for each in (server, *server.children(recursive=True)))


def runs(file: Path, epochs: int, variables: dict[str, str], seeds: list[int]) -> Iterator[Run]:
    with served(env={"HF_HUB_OFFLINE": "0", **variables}) as (server, api):
        assert server.process
        dataset = api.dataset(file)
        fetched(api)
        made = api.post("/suggestions", {"dataset_id": dataset["id"], "target": "label", "backbone": SMALL})
        body = {**made["job"], "model_id": api.model(made["graph"])["id"], "device": "cpu"}
        for seed in seeds:
            start, cpu_start = time.perf_counter(), cpu_seconds(server.process.pid)
            job = api.create("/jobs", body | {"seed": seed, "epochs": epochs})
            while api.get(f"/jobs/{job['id']}")["status"] in ("queued", "running"):
                time.sleep(0.25)
            seconds, cpu = time.perf_counter() - start, cpu_seconds(server.process.pid) - cpu_start
            job = api.finish(job)
            is_uncut = any("run again in every epoch" in each for each in job["warnings"])
            images = job["epochs"] * dataset["rows"] if is_uncut else rows_computed(api, job)
            last = job["last_metrics"]
            yield Run(seconds, cpu, images, last["val_loss"], last["val_accuracy"])


def main(file: Path, epochs: int = 5) -> None:
    (whole,) = runs(file, epochs, {FEATURE_CACHE.variable: "1"}, [0])
    first, second = runs(file, epochs, {}, [0, 1])
    print("| Job | Images through the backbone | Seconds | Speed | CPU seconds | `val_loss` | Accuracy |")
    print("|---|---|---|---|---|---|---|")
    for title, run in {"No cache": whole, "Empty cache": first, "Then another seed": second}.items():
        times = f"{run.seconds:.1f} | {whole.seconds / run.seconds:.1f}× | {run.cpu_seconds:.1f}"
        print(f"| {title} | {run.images:,} | {times} | {run.loss:.6f} | {run.accuracy:.3f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
