"""Evaluate a million rows over HTTP, and a tenth as many: `python -m benchmarks.evaluation`. Linux alone."""

from functools import partial
from typing import Any

import numpy as np
import typer

from benchmarks.large_table import MAX_RATIO, measured
from benchmarks.serving import served
from tests.support.client import Client
from tests.support.data import noisy_model, npz

MAX_GROWTH = 2.0
"""Of the peak memory, for ten times the rows."""

_FEATURES = 32
_VIEWS = ("confusion", "classes", "curves", "rows?wrong=true&limit=30", "download")


def clouds(api: Client, rows: int, classes: int, seed: int = 0) -> Any:
    centres = np.random.default_rng(0).standard_normal((classes, _FEATURES), np.float32)
    random, y = np.random.default_rng([rows, seed]), np.arange(rows) % classes
    return api.dataset(npz(x=centres[y] + 2 * random.standard_normal((rows, _FEATURES), np.float32), y=y))


def evaluate(api: Client, checkpoint_id: int, dataset: Any) -> Any:
    return api.evaluated(api.queue_evaluation(checkpoint_id, dataset))


def read(api: Client, route: str) -> dict[str, Any]:
    with api.http.stream("GET", route) as response:
        return {"bytes": sum(map(len, response.raise_for_status().iter_bytes()))}


def main(rows: int = 1_000_000, classes: int = 77) -> None:
    seconds, peaks = [], []
    with served() as (server, api):
        assert server.process is not None
        job = api.train(api.model(noisy_model(128)), clouds(api, 10_000, classes), "y", epochs=3)
        for count in (rows // 10, rows):
            work = partial(evaluate, api, job["best_checkpoint_id"], clouds(api, count, classes, seed=1))
            stages = {"evaluation": (evaluated := measured(server.process.pid, work))}
            for view in _VIEWS:
                route = f"/evaluations/{evaluated.reply['id']}/{view}"
                stages[view.partition("?")[0]] = measured(server.process.pid, partial(read, api, route))
            print(f"{count:,} rows of {classes:,} classes")
            for what, stage in stages.items():
                print(
                    f"  {what:<12}{stage.seconds:7.2f} s{stage.peak_bytes / 1e6:7.0f} MB at most", flush=True
                )
            seconds.append(sum(stage.seconds for stage in stages.values()))
            peaks.append(max(stage.peak_bytes for stage in stages.values()))
    slowing, growth = seconds[1] / seconds[0], peaks[1] / peaks[0]
    print(f"Ten times the rows took {slowing:.1f} times as long (limit {MAX_RATIO}).")
    print(f"Besides mapped files, they took {growth:.2f} times the memory (limit {MAX_GROWTH}).")
    raise typer.Exit(slowing > MAX_RATIO or growth > MAX_GROWTH)


if __name__ == "__main__":
    typer.run(main)
