"""What saving each epoch costs a ResNet-18, frozen and not: `python -m benchmarks.saving`.

An epoch is one step on four tiny images, so nearly all the rest of its time is the save.
"""

import statistics
from datetime import datetime
from itertools import pairwise
from typing import Any

from app.pretrained.backbones import BACKBONES
from benchmarks.serving import served
from tests.support.client import Client
from tests.support.images import zipped

EPOCHS = 20


def measure(api: Client, graph: dict[str, Any], dataset: dict[str, Any]) -> tuple[float, float]:
    """The median milliseconds from one checkpoint to the next, and those of them that are not training."""
    optimizer = {"type": "SGD", "lr": 1e-4}  # It has no state, so only weights are saved.
    job = api.train(api.model(graph), dataset, "label", {"validation": 0}, epochs=EPOCHS, optimizer=optimizer)
    lines = [
        line for line in api.get(f"/jobs/{job['id']}/log")["items"] if line["message"].startswith("Epoch")
    ]
    times = [datetime.fromisoformat(line["time"]) for line in lines]
    whole = statistics.median((later - earlier).total_seconds() for earlier, later in pairwise(times))
    training = statistics.median(each["seconds"] for each in api.get(f"/jobs/{job['id']}/metrics")["epochs"])
    return 1e3 * whole, 1e3 * (whole - training)


def main() -> None:
    frozen = BACKBONES["resnet18.a1_in1k"].with_new_head(32)
    thawed = frozen | {"layers": [layer | {"frozen": False} for layer in frozen["layers"]]}
    print("| ResNet-18 | Epoch, ms | Of that, not training |\n|---|---|---|")
    with served() as (_, api):
        dataset = api.dataset(zipped([f"{number % 2}/{number}.png" for number in range(4)]))
        for title, graph in (("Frozen", frozen), ("Not frozen", thawed)):
            print("| {} | {:.0f} | {:.0f} |".format(title, *measure(api, graph, dataset)), flush=True)


if __name__ == "__main__":
    main()
