"""Fits a strong baseline to each fold's training rows, and scores it on the job's validation rows."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from app.baselines.linear import Linear, Predict
from app.baselines.problem import LINEAR, NO_VALIDATION, Problem
from app.baselines.trees import Trees
from app.data.dataset import Dataset, Rows
from app.data.uploads import ReportProgress
from app.errors import Refusal
from app.learning.labelled_data import LabelledData
from app.learning.samples import Samples
from app.learning.scaling import Floats
from app.learning.tasks.base import Array

_SECONDS = 60  # About how long the fits of a large dataset take on one core.
_ROWS_AT_ONCE = 4096


@dataclass
class _FoldLearner:
    """Implements `Learner` for one fold."""

    model: Trees | Linear
    training: Samples
    validation: Samples

    def logits(self, truth: Array, classes: int) -> Floats:
        return np.stack(self._predicted([self._classifier(each, classes) for each in truth.T]), axis=1)

    def estimates(self, values: Floats) -> Floats:
        return np.hstack(self._predicted([self.model.fit_numbers(each) for each in values.T]))

    def _classifier(self, truth: Array, classes: int) -> Predict:
        seen, numbers = np.unique(truth, return_inverse=True)
        predict = self.model.fit_classes(numbers) if len(seen) > 1 else None

        def logits(features: Array) -> Floats:
            known = predict(features) if predict else np.zeros((features.shape[0], 1))
            # A class that training lacks is as likely as half a row of it would make it.
            every = np.full((len(known), classes), math.log(0.5 / len(truth)), np.float32)
            every[:, seen] = known - np.logaddexp.reduce(known, axis=1, keepdims=True)
            return every

        return logits

    def _predicted(self, models: Sequence[Predict]) -> list[Floats]:
        rows = self.validation.rows
        blocks = map(self.model.encode, np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)))
        by_block = [[predict(features) for predict in models] for features in blocks]
        return [np.concatenate(each) for each in zip(*by_block, strict=True)]


def fit_and_score(problem: Problem, folder: Path, progress: ReportProgress) -> dict[str, Any]:
    """Returns the pooled validation metrics, each head's usual one, and how many rows were learnt from."""
    dataset, preprocessing = Dataset.load(folder), problem.preprocessing
    labelled = LabelledData(dataset, preprocessing.targets.values(), None)
    if not (folds := [pair for pair in problem.holdout.folds(labelled) if all(map(len, pair))]):
        raise Refusal(NO_VALIDATION)
    targets = {name: each for name, each in preprocessing.targets.items() if each.compared_by}
    answers: dict[str, list[Floats]] = {name: [] for name in targets}
    learnt_rows = training_rows = 0
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        for done, (training, validation) in enumerate(folds):
            progress(done / len(folds))
            model = _model(problem, training, _SECONDS / len(folds))
            learner = _FoldLearner(model, Samples(dataset, model.rows), validation)
            for name, target in targets.items():
                answers[name].append(target.ask(learner))
            learnt_rows, training_rows = learnt_rows + len(model.rows), training_rows + len(training)
    pooled = Samples(dataset, np.concatenate([validation.rows for _, validation in folds]))
    metrics = {
        "val_" + preprocessing.metric_name(name, kind): value
        for name, target in targets.items()
        for kind, value in target.score_answers(np.concatenate(answers[name]), pooled).items()
    }
    if not all(map(math.isfinite, metrics.values())):
        raise Refusal("The baseline's scores overflow on these rows.")
    usual = [
        "val_" + preprocessing.metric_name(name, str(each.compared_by)) for name, each in targets.items()
    ]
    return {"metrics": metrics, "usual": usual, "training_share": learnt_rows / training_rows}


def _model(problem: Problem, training: Samples, seconds: float) -> Trees | Linear:
    dataset = training.dataset
    columns = [
        dataset[cell.column].categorical() if cell.type == "category" else dataset[cell.column]
        for cell in problem.cells
    ]
    if problem.name == LINEAR:
        return Linear(columns, training.rows, problem.outputs, seconds)

    def outcomes(rows: Rows) -> Floats:
        targets = (each for each in problem.preprocessing.targets.values() if each.compared_by)
        return np.hstack([each.outcomes(Samples(dataset, rows)) for each in targets], dtype=np.float64)

    return Trees(columns, training.rows, outcomes, problem.outputs, seconds)
