"""A sweep whose server is killed midway: `python -m benchmarks.sweep bike-sharing-hour.csv`.

It is run again undisturbed, and once more without stopping poor trials.
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.serving import served
from benchmarks.workloads import document
from tests.support.client import Client, job_body, until
from tests.support.server import Server

TRIALS = 30
SPACE = {
    "optimizer.lr": {"low": 1e-4, "high": 0.1, "log": True},
    "batch_size": [32, 64, 128, 256],
    "args.width": {"low": 16, "high": 512, "log": True},
}
# Two of these add up to the target, and the others only number the rows.
DATA = {"exclude": ["casual", "registered", "instant", "dteday"]}


def run(title: str, api: Client, request: dict[str, Any], victim: Server | None = None) -> list[Any]:
    start, path = time.perf_counter(), f"/sweeps/{api.create('/sweeps', request)['id']}"
    if victim:

        def is_midway() -> bool:
            trials = api.get(f"{path}/trials")["items"][TRIALS // 2 :]
            return any(trial["status"] == "running" and trial["epoch"] for trial in trials)

        until(is_midway, "half of the trials", 1800)
        victim.kill()
        victim.start()
    while (sweep := api.get(path))["status"] in ("queued", "running"):
        time.sleep(0.25)
    seconds, jobs = time.perf_counter() - start, api.get("/jobs", sweep_id=sweep["id"])["total"]
    best = api.get(f"/jobs/{sweep['best_job_id']}")["best_metrics"]
    epochs = f"{sweep['epochs_run']} | {sweep['epochs_saved']}"
    print(f"| {title} | {jobs} | {scores(best)} | {epochs} | {seconds:.0f} |", flush=True)
    return [(each["values"], each["score"], each["epoch"]) for each in api.get(f"{path}/trials")["items"]]


def scores(metrics: dict[str, float]) -> str:
    return f"{metrics['val_loss']:.4f} | {metrics['val_rmse']:.1f}"


def main(file: Path) -> None:
    print("| Run | Jobs | Best `val_loss` | Its RMSE | Epochs run | Epochs saved | Seconds |")
    print("|---|---|---|---|---|---|---|")
    found: list[Any] = []
    for title, options in (
        ("Sweep, killed in its 16th trial", {}),
        ("Sweep, undisturbed", {}),
        ("Sweep, no trial stopped", {"stop_poor_trials": False}),
    ):
        # A server and a kernel cache for each, or the later runs would find their models compiled.
        with (
            tempfile.TemporaryDirectory() as cache,
            served(env={"LAYERSMITH_CACHE_DIR": cache}) as (server, api),
        ):
            job = job_body(api.model(document("table")), api.dataset(file), "cnt", DATA)
            if not found:
                default = api.finish(api.create("/jobs", job))
                print(f"| The default job | 1 | {scores(default['best_metrics'])} | {default['epoch']} | | |")
            request = {"job": job, "space": SPACE, "trials": TRIALS, **options}
            found.append(run(title, api, request, None if found else server))
    print(f"\nThe kill changed {'no trial' if found[0] == found[1] else 'SOME TRIALS'}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
