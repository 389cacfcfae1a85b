"""Suggested jobs beside CatBoost on its defaults: `python -m benchmarks.tables [--effort E]... FILE...`.

Each file is a CSV, perhaps gzipped, whose last column is the target. It needs the `peers` dependency group.
"""

import argparse
import time
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple, get_args

import catboost
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from app.learning.effort import Effort
from benchmarks.serving import served
from tests.support.client import Client

_ROWS_PER_REQUEST = 2000


class Result(NamedTuple):
    error: float
    seconds: float


def split(path: Path) -> tuple[Any, Any]:
    """Returns the shuffled rows, of which the last third is for testing."""
    table = pd.read_csv(path, keep_default_na=False, na_values=["", "NA"])
    table = table.iloc[np.random.default_rng(0).permutation(len(table))]
    return table[: len(table) * 2 // 3], table[len(table) * 2 // 3 :]


def error_of(truth: Any, answers: Any, classes: list[str]) -> float:
    """Returns the RMSE of numbers, 1 − AUC of two classes, or the log loss of more."""
    if not classes:
        return float(root_mean_squared_error(truth, answers))
    if len(classes) == 2:
        return 1 - float(roc_auc_score(truth == classes[1], answers[:, 1]))
    return float(log_loss(truth, answers, labels=classes))


def peer(training: Any, test: Any, classes: list[str]) -> Result:
    words = [name for name in training.columns[:-1] if training[name].dtype.kind not in "if"]
    known, new = (each.iloc[:, :-1].fillna(dict.fromkeys(words, "")) for each in (training, test))
    kind, start = catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor, time.perf_counter()
    model = kind(verbose=0, allow_writing_files=False).fit(known, training.iloc[:, -1], cat_features=words)
    seconds = time.perf_counter() - start
    return Result(
        error_of(test.iloc[:, -1], (model.predict_proba if classes else model.predict)(new), classes), seconds
    )


def ours(api: Client, training: Any, test: Any, classes: list[str], effort: str) -> tuple[Result, int]:
    """Returns the result, timed from asking for a suggestion to the job's end, and the time foretold."""
    dataset = api.dataset(("table.csv", training.to_csv(index=False).encode()))
    task = "classification" if classes else "regression"
    request = {"dataset_id": dataset["id"], "target": training.columns[-1], "task": task, "effort": effort}
    start = time.perf_counter()
    suggestion = api.post("/suggestions", request)
    job = api.create("/jobs", suggestion["job"] | {"model_id": api.model(suggestion["graph"])["id"]})
    checkpoint = api.finish(job, seconds=3600)["best_checkpoint_id"]
    seconds, predictions = time.perf_counter() - start, []
    rows = test.iloc[:, :-1].astype(object).where(test.notna(), None).to_dict("records")
    for first in range(0, len(rows), _ROWS_PER_REQUEST):
        predictions += api.predict(checkpoint, rows=rows[first : first + _ROWS_PER_REQUEST])["predictions"]
    answers = [[each["probabilities"][name] for name in classes] or each["value"] for each in predictions]
    return Result(error_of(test.iloc[:, -1], np.array(answers), classes), seconds), suggestion["seconds"][
        effort
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--effort", action="append", choices=get_args(Effort))
    options = parser.parse_args()
    ratios: dict[str, list[float]] = {effort: [] for effort in options.effort or get_args(Effort)}
    print(
        "| Table | Rows | CatBoost's error | " + " | ".join(f"`{each}` (foretold)" for each in ratios) + " |"
    )
    print("|---" * (3 + len(ratios)) + "|")
    with served() as (_, api):
        for path in options.files:
            training, test = split(path)
            target = training.iloc[:, -1]
            classes = [] if target.dtype.kind in "if" else sorted(set(target))
            theirs = peer(training, test, classes)
            cells = [
                path.name.partition(".")[0],
                f"{len(training):,}",
                f"{theirs.error:.4g}, {theirs.seconds:.0f} s",
            ]
            for effort, own in ratios.items():
                result, foretold = ours(api, training, test, classes, effort)
                own.append(result.error / theirs.error)
                cells.append(f"{own[-1]:.2f}×, {result.seconds:.1f} s ({foretold})")
            print(f"| {' | '.join(cells)} |", flush=True)
    print(
        "| Geometric mean | | | "
        + " | ".join(f"{geometric_mean(each):.3f}×" for each in ratios.values())
        + " |"
    )


if __name__ == "__main__":
    main()
