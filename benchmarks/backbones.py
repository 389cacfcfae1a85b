"""Suggested jobs with backbones: `python -m benchmarks.backbones [--effort E] [--tuning T] DATASET...`.

A dataset is a file, or several joined by commas, that has a `test` split. Its last column is the target.
It gets the backbone that is recommended for it, which is downloaded if need be.
"""

import argparse
import time
from pathlib import Path
from typing import Any, get_args

from huggingface_hub.constants import HF_HUB_CACHE, HF_HUB_OFFLINE

from app.learning.effort import Effort
from app.suggestions.tuning import Tuning
from benchmarks.serving import served
from tests.support.client import Client
from tests.support.hub import fetched


def measure(api: Client, files: list[Path], choices: dict[str, Any]) -> list[str]:
    """Returns a row of the table. The time runs from asking for the suggestion to the job's end."""
    dataset = api.dataset(*files)
    request = {"dataset_id": dataset["id"], "target": dataset["columns"][-1]["name"], **choices}
    backbone = api.post("/suggestions", request)["recommended"]["backbone"]
    fetched(api, backbone)
    start = time.perf_counter()
    suggestion = api.post("/suggestions", request | {"backbone": backbone})
    job = api.create("/jobs", suggestion["job"] | {"model_id": api.model(suggestion["graph"])["id"]})
    checkpoint = api.finish(job, seconds=7200)["best_checkpoint_id"]
    seconds = time.perf_counter() - start
    scores = api.evaluated(api.queue_evaluation(checkpoint, dataset, split="test"))["metrics"]
    return [
        files[0].stem,
        f"`{backbone}`",
        f"`{suggestion['tuning']}`",
        f"{scores['accuracy']:.4f}",
        f"{seconds:.0f} s ({suggestion['seconds'][choices['effort']]})",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=lambda text: list(map(Path, text.split(","))))
    parser.add_argument("--effort", default="good", choices=get_args(Effort))
    parser.add_argument("--tuning", choices=get_args(Tuning))
    options = parser.parse_args()
    print("| Dataset | Backbone | Trains | Test accuracy | Time (foretold) |\n" + "|---" * 5 + "|")
    with served(env={"HF_HUB_OFFLINE": str(int(HF_HUB_OFFLINE)), "HF_HUB_CACHE": HF_HUB_CACHE}) as (_, api):
        for files in options.datasets:
            cells = measure(api, files, {"effort": options.effort, "tuning": options.tuning})
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
