"""Scores a job's epochs, and the baseline that they are compared with."""

import math
from collections.abc import Iterator

import numpy as np

from app.errors import Refusal
from app.jobs.messages import Notice
from app.jobs.terms import with_terms, without_total
from app.jobs.training_setup import TrainingSetup
from app.learning.metrics import Baseline, EvalSet
from app.learning.samples import Samples
from app.learning.scaling import subsample
from app.learning.selection import higher_is_better
from app.learning.tasks import Target
from app.learning.uncertainty import VALIDATION_ROWS
from engine.train import Diverged, Examples

_MAX_BASELINE_VALUES = 1 << 22


class Validator:
    def __init__(self, setup: TrainingSetup) -> None:
        self._setup, self._selection = setup, setup.settings.selection
        self._validation = (
            self._eval_set(setup.validation, setup.validation_examples()) if len(setup.validation) else None
        )
        # Scoring decoded targets takes a pass over their files, which must not hold up the first step.
        self.has_slow_baseline = self._validation is not None and self._validation.has_decoded_targets
        self.calibrated: dict[str, Target] = {}
        """`calibrated` holds the targets as the last call of `metrics` calibrated them."""

    def notices(self) -> Iterator[Notice]:
        rows = len(self._setup.validation)
        if 0 < rows < self._selection.min_rows and self._setup.settings.follows_monitor:
            yield Notice(
                f"Telling epochs apart takes {self._selection.min_rows} validation rows, and this job has "
                f"{rows}. Progress is judged on the training rows, and the best checkpoint is the last."
            )

    def baseline(self) -> Baseline:
        """Returns the baseline on the validation samples or, without any, on some training samples."""
        if self._validation is None:
            training = self._setup.training
            maximum = max(64, _MAX_BASELINE_VALUES // self._setup.preprocessing.widest)
            some = training[subsample(np.arange(len(training)), maximum)]
            eval_set = self._eval_set(some, self._setup.examples(some))
        else:
            eval_set = self._validation
        baseline = eval_set.baseline()
        metrics = baseline.metrics
        if self._setup.network.terms:  # A baseline has no layers to compute them from.
            metrics = without_total(metrics, self._setup.preprocessing)
        return Baseline(baseline.name, metrics if self._validation is None else _as_validation(metrics))

    def metrics(self) -> dict[str, float]:
        if self._validation is None:
            return {}
        if self._setup.settings.calibrate:
            self.calibrated, scores = self._validation.calibrate_and_measure(self._setup.trainer.predictor)
        else:
            scores = self._validation.measure_with_intervals(self._setup.trainer.predictor)
        if (setup := self._setup).network.terms:
            terms = setup.trainer.measure_terms(self._validation.examples)
            scores = with_terms(scores, terms, setup.network, setup.settings, setup.preprocessing)
        if not all(map(math.isfinite, scores.values())):
            raise Diverged("the validation loss is", self._setup.trainer.epoch)
        return _as_validation(scores) | {VALIDATION_ROWS: len(self._setup.validation)}

    def monitored(self, metrics: dict[str, float]) -> tuple[float, bool]:
        """Returns the value for early stopping and a plateau schedule, and whether higher is better."""
        name = self._selection.watched(self._setup.settings.monitor, metrics)
        if name not in metrics:
            raise Refusal(f"`{name}` cannot be measured, as the validation rows are all of one class.")
        return self._selection.value(name, metrics), higher_is_better(name)

    def _eval_set(self, samples: Samples, examples: Examples) -> EvalSet:
        setup, recipe = self._setup, self._setup.assignment.recipe
        scratch = setup.assignment.scratch
        return EvalSet(setup.preprocessing, recipe.objective, samples, scratch, recipe.holdout, examples)


def _as_validation(metrics: dict[str, float]) -> dict[str, float]:
    return {f"val_{name}": value for name, value in metrics.items()}
