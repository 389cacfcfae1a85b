"""`onnx-raw` files beside the server: `python -m benchmarks.onnx_raw [--effort E]... FILE[:TARGET]...`.

Each file is a CSV, perhaps gzipped. Its last column is the target, unless one is named. A suggested job is
trained on two thirds of it. Both then predict the other rows, with some cells made missing or unseen.
"""

import argparse
import time
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from app.learning.effort import Effort
from benchmarks.serving import served
from tests.app.exporting.raw_files import RawFile
from tests.support.client import Client

_MAX_TEST_ROWS = 2000
_TIMED_ROWS = 20_000
_TIMED_CALLS = 200
_SPOILT_SHARE = 0.05


def trained(api: Client, training: Any, target: str, effort: str, epochs: int | None) -> int:
    dataset = api.dataset(("table.csv", training.to_csv(index=False).encode()))
    suggestion = api.post("/suggestions", {"dataset_id": dataset["id"], "target": target, "effort": effort})
    settings = {"model_id": api.model(suggestion["graph"])["id"], **({"epochs": epochs} if epochs else {})}
    return int(
        api.finish(api.create("/jobs", suggestion["job"] | settings), seconds=3600)["best_checkpoint_id"]
    )


def raw_rows(test: Any, inputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Returns the rows with some cells missing, and others unseen or far out."""
    draw, columns = np.random.default_rng(0), {}
    for port in inputs:
        cells = test[port["name"]]
        odd = {"category": "never seen", "date": "2031-02-28T13:45:10"}.get(port["kind"], cells)
        if port["kind"] == "number":
            cells = pd.to_numeric(cells, errors="coerce")
            odd = 30 * cells
        luck = draw.random(len(cells))
        columns[port["name"]] = cells.mask(luck < _SPOILT_SHARE, odd).mask(luck > 1 - _SPOILT_SHARE)
    frame = pd.DataFrame(columns)
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def cpu_seconds(file: RawFile, rows: list[dict[str, Any]], calls: int) -> float:
    feeds, start = file.feeds(rows), time.process_time()
    for _ in range(calls):
        file.session.run(None, feeds)
    return (time.process_time() - start) / calls


def measured(api: Client, checkpoint: int, test: Any) -> list[str]:
    content = api.download(checkpoint, format="onnx-raw")
    file = RawFile(content)
    rows = raw_rows(test, file.signature["inputs"])
    difference, other_labels = file.differences(rows, api.predict(checkpoint, rows=rows)["predictions"])
    many = rows * (_TIMED_ROWS // len(rows))
    return [
        str(api.get(f"/checkpoints/{checkpoint}")["members"]),
        f"{len(content) / 1000:,.0f} kB",
        f"{difference:.1e}",
        f"{other_labels} of {len(rows):,}",
        f"{cpu_seconds(file, rows[:1], _TIMED_CALLS) * 1000:.2f} ms",
        f"{len(many) / cpu_seconds(file, many, 1):,.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--effort", action="append", choices=get_args(Effort))
    parser.add_argument("--epochs", type=int, help="Train for so many, and not for as many as suggested.")
    parser.add_argument("--rows", type=int, help="Train on at most so many.")
    options = parser.parse_args()
    print("| Table | Effort | Members | Size | Largest difference | Other labels | One row | Rows a second |")
    print("|---" * 8 + "|")
    with served() as (_, api):
        for path, _colon, target in (each.partition(":") for each in options.files):
            table = pd.read_csv(path, dtype=str, keep_default_na=False).sample(frac=1, random_state=0)
            cut = len(table) * 2 // 3
            training, test = table[:cut][: options.rows], table[cut:][:_MAX_TEST_ROWS]
            for effort in options.effort or get_args(Effort):
                checkpoint = trained(api, training, target or table.columns[-1], effort, options.epochs)
                cells = [Path(path).name.partition(".")[0], effort, *measured(api, checkpoint, test)]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
