"""Scoring a loaded checkpoint on a dataset, in a scoring process."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.checkpoints.held_out import samples_to_score
from app.checkpoints.scoring import Key, loaded
from app.data.dataset import Dataset
from app.errors import Refusal
from app.jobs.metrics import Exam

OVERFLOW = "The model's outputs overflow on this dataset. Is it on the scale of the training data?"


@dataclass(frozen=True)
class Evaluating:
    dataset_id: int
    split: str | None
    batch_size: int | None
    threshold: float | None


def evaluate(key: Key, asked: Evaluating, folder: Path, scratch: Path) -> dict[str, Any]:
    model, preprocessing = loaded(key), loaded(key).preprocessing(asked.threshold)
    split, samples, warnings = samples_to_score(
        model.recipe, Dataset.load(folder), asked.dataset_id, asked.split
    )
    exam = Exam(preprocessing, model.recipe.objective, samples, scratch)
    return {
        "split": split,
        "rows": len(samples),
        "metrics": finite(exam.measure(model.predictor, asked.batch_size)),
        "baseline": exam.baseline(),
        "warnings": warnings,
    }


def finite(metrics: dict[str, float]) -> dict[str, float]:
    if not all(map(math.isfinite, metrics.values())):
        raise Refusal(OVERFLOW)
    return metrics
