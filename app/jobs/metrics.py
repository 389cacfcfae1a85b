"""Scoring a model on rows. Validation and evaluation both do it here, so their figures agree."""

from collections.abc import Mapping

import numpy as np

from app.data.dataset import Dataset, Rows
from app.data.preprocessing import Preprocessing
from engine.train import Examples, Predictor
from engine.train.losses import Loss

BATCH_SIZE = 256

_ROWS_AT_ONCE = 4096


def measure(
    predictor: Predictor,
    preprocessing: Preprocessing,
    loss: Loss,
    dataset: Dataset,
    rows: Rows,
    batch_size: int = BATCH_SIZE,
) -> dict[str, float]:
    """The loss and the task's metrics. They are NaN or infinite where the outputs overflow."""
    targets = preprocessing.target.encode(dataset, rows)
    size = batch_size * max(1, _ROWS_AT_ONCE // batch_size)
    with np.errstate(over="ignore", invalid="ignore"):
        parts = (
            preprocessing.encode(dataset, rows[start : start + size]) for start in range(0, len(rows), size)
        )
        results = (predictor.run(Examples(inputs), batch_size=batch_size) for inputs in parts)
        outputs = np.concatenate([result[preprocessing.output] for result in results])
        return {"loss": float(loss.measure(outputs, targets)), **preprocessing.target.score(outputs, targets)}


def higher_is_better(metric: str) -> bool:
    return metric.endswith(("accuracy", "r2"))


def watched(monitor: str, *, validated: bool) -> str:
    """What early stopping and a plateau schedule go by. Training measures only loss and accuracy."""
    return monitor if validated else "accuracy" if monitor.endswith("accuracy") else "loss"


def beats(monitor: str, new: Mapping[str, float], best: Mapping[str, float]) -> bool:
    """Whether a checkpoint takes over as the best. Where nothing is validated, the last one is."""
    if "val_loss" not in best:
        return True
    if monitor not in new:
        return False
    return new[monitor] > best[monitor] if higher_is_better(monitor) else new[monitor] < best[monitor]
