"""The int8 variant beside the original: `python -m benchmarks.int8 [--backbones] [--effort E] DATASET...`.

A dataset is a file, or several joined by commas. It gets the job that is suggested for its last column.
"""

import argparse
import time
from pathlib import Path
from typing import Any, get_args

from huggingface_hub.constants import HF_HUB_CACHE, HF_HUB_OFFLINE

from app.learning.effort import Effort
from benchmarks.serving import served
from tests.support.client import Client
from tests.support.hub import fetched

COLUMNS = ("Dataset", "Model", "Size, MB", "Rows a second", "Metric", "Score", "Verdict", "Agree", "Made in")


def both(original: float, variant: float, form: str) -> str:
    return f"{original:{form}} to {variant:{form}} ({variant / original:.3g}×)"


def measure(api: Client, files: list[Path], effort: str, with_backbone: bool) -> list[str]:
    """Returns a row of the table."""
    dataset = api.dataset(*files)
    request: dict[str, Any] = {"dataset_id": dataset["id"], "target": dataset["columns"][-1]["name"]}
    suggestion = api.post("/suggestions", request := request | {"effort": effort})
    name = suggestion["template"]
    if with_backbone and suggestion["recommended"]:
        fetched(api, name := suggestion["recommended"]["backbone"])
        suggestion = api.post("/suggestions", request | {"backbone": name})
    job = api.create("/jobs", suggestion["job"] | {"model_id": api.model(suggestion["graph"])["id"]})
    checkpoint = api.finish(job, seconds=7200)["best_checkpoint_id"]
    start = time.perf_counter()
    found = api.quantized(checkpoint)["comparison"]
    original, variant, metric = found["original"], found["int8"], found["decided_by"][0]
    return [
        files[0].name.partition(".")[0],
        f"`{name}`",
        both(original["size"] / 1e6, variant["size"] / 1e6, ".2f"),
        both(original["rows_per_second"], variant["rows_per_second"], ",.0f"),
        f"`{metric}` on {found['rows']:,} rows",
        both(found["metrics"][metric]["against"], found["metrics"][metric]["value"], ".4g"),
        f"`{found['verdict']}`",
        "" if found["agreement"] is None else f"{found['agreement']:.1%}",
        f"{time.perf_counter() - start:.0f} s",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=lambda text: list(map(Path, text.split(","))))
    parser.add_argument("--effort", default="good", choices=get_args(Effort))
    parser.add_argument("--backbones", action="store_true", help="Start from the one that is recommended.")
    options = parser.parse_args()
    print(f"| {' | '.join(COLUMNS)} |\n" + "|---" * len(COLUMNS) + "|")
    with served(env={"HF_HUB_OFFLINE": str(int(HF_HUB_OFFLINE)), "HF_HUB_CACHE": HF_HUB_CACHE}) as (_, api):
        for files in options.datasets:
            print(f"| {' | '.join(measure(api, files, options.effort, options.backbones))} |", flush=True)


if __name__ == "__main__":
    main()
