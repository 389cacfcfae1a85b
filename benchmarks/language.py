"""Trains the suggested language model: `python -m benchmarks.language tiny-shakespeare.txt [EFFORT]`.

The job is the suggested one, unchanged, on a real server. The time runs from the upload to its end.
"""

import sys
import time
from pathlib import Path

from benchmarks.frozen import cpu_seconds
from benchmarks.serving import served

MAX_LOSS, MAX_SECONDS = 1.75, 300
_METRIC, _LENGTH = "val_loss_per_character", 1000


def main(file: str, effort: str = "good") -> None:
    with served() as (server, api):
        assert server.process
        start, before = time.perf_counter(), cpu_seconds(server.process.pid)
        dataset = api.dataset(Path(file))
        made = api.post("/suggestions", {"dataset_id": dataset["id"], "effort": effort})
        print(*made["reasons"], f"It expects to take {made['seconds'][effort]} s.")
        body = {**made["job"], "model_id": api.model(made["graph"])["id"], "device": "cpu"}
        job = api.finish(api.create("/jobs", body), seconds=3600)
        seconds, used = time.perf_counter() - start, cpu_seconds(server.process.pid) - before
        low, high = job["best_intervals"].get(_METRIC, (float("nan"),) * 2)
        print(
            f"{job['best_metrics'][_METRIC]:.3f} nats a character ({low:.3f} to {high:.3f}; the baseline has "
            f"{job['baseline']['metrics'][_METRIC]:.3f}) in {seconds:.0f} s, or {used:.0f} s of one core. "
            f"The aim for Tiny Shakespeare is {MAX_LOSS} within {MAX_SECONDS} s."
        )
        path = f"/checkpoints/{job['best_checkpoint_id']}/generate"
        api.post(path, {"length": 100})  # This compiles.
        start, written = time.perf_counter(), api.post(path, {"length": _LENGTH, "seed": 0})
        print(f"It writes {written['tokens'] / (time.perf_counter() - start):,.0f} tokens a second:\n")
        print(written["text"][:400])


if __name__ == "__main__":
    main(*sys.argv[1:])
