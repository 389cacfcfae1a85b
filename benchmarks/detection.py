"""A suggested detector: `python -m benchmarks.detection [--backbone B | --scratch] [--split S] FILE`.

The file is a zip of images and their boxes. The job is the suggestion, unchanged, on the recommended
backbone, which is downloaded if need be. pycocotools scores the boxes that the server predicts.
"""

import argparse
import time
from pathlib import Path
from typing import Any, get_args

from huggingface_hub.constants import HF_HUB_CACHE, HF_HUB_OFFLINE

from app.learning.effort import Effort
from benchmarks.serving import served
from tests.support.client import Client
from tests.support.coco import coco_scores, evaluated_rows
from tests.support.hub import fetched


def measure(api: Client, options: argparse.Namespace) -> None:
    """Prints the scores, and the time from asking for the suggestion to the job's end."""
    dataset = api.dataset(options.file)
    request: dict[str, Any] = {"dataset_id": dataset["id"], "target": "boxes", "effort": options.effort}
    if not options.scratch:
        request["backbone"] = options.backbone or api.post("/suggestions", request)["recommended"]["backbone"]
        fetched(api, request["backbone"])
    start = time.perf_counter()
    suggestion = api.post("/suggestions", request)
    print(*suggestion["reasons"], sep="\n", flush=True)
    job = api.create("/jobs", suggestion["job"] | {"model_id": api.model(suggestion["graph"])["id"]})
    checkpoint = api.finish(job, seconds=7200)["best_checkpoint_id"]
    print(f"{time.perf_counter() - start:.0f} s ({suggestion['seconds'][options.effort]} foretold)")
    for split in options.split or ["test"]:
        evaluation = api.evaluated(api.queue_evaluation(checkpoint, dataset, split=split))
        theirs = coco_scores(evaluated_rows(api, evaluation, threshold=0))
        for name, value in theirs.items():
            print(f"{split} {name}: {evaluation['metrics'][name]:.4f} (pycocotools: {value:.4f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--backbone")
    parser.add_argument("--scratch", action="store_true", help="Start from no backbone.")
    parser.add_argument("--effort", default="good", choices=get_args(Effort))
    parser.add_argument("--split", action="append", help="A split to score. By default, test.")
    options = parser.parse_args()
    with served(env={"HF_HUB_OFFLINE": str(int(HF_HUB_OFFLINE)), "HF_HUB_CACHE": HF_HUB_CACHE}) as (_, api):
        measure(api, options)


if __name__ == "__main__":
    main()
