"""Scores a model on samples. Validation and evaluation both do it here, so their figures agree."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.learning.intervals import IntervalEstimator
from app.learning.long_clips import LongClips
from app.learning.preprocessing import Preprocessing
from app.learning.runtime import batch_size_for, parts
from app.learning.samples import Samples
from app.learning.splits import Holdout
from app.learning.tasks import Target
from app.learning.uncertainty import packed
from engine.train import Examples, Predictor
from engine.train.losses import LossMeter
from engine.train.step import Objective

Outputs = Mapping[str, NDArray[Any]]

_MAX_CALIBRATION_VALUES = 1 << 24
# What overflows shows in the metrics.
_overflowing = np.errstate(over="ignore", invalid="ignore", divide="ignore")


@dataclass(frozen=True)
class Baseline:
    name: str
    metrics: dict[str, float]


def baseline_outputs(preprocessing: Preprocessing, objective: Objective, samples: Samples) -> Outputs:
    """Returns the outputs of a model that has learnt nothing, at its best under the job's loss."""
    return {
        name: each.baseline_outputs(objective[name][0].config(), samples)
        for name, each in preprocessing.targets.items()
    }


def baseline_name(preprocessing: Preprocessing, objective: Objective) -> str:
    names = (
        target.baseline_name(objective[name][0].config()) for name, target in preprocessing.targets.items()
    )
    return " and ".join(dict.fromkeys(names))


class MetricAccumulator:
    """Scores outputs part by part. The caller keeps the summaries, in memory or on disk."""

    def __init__(
        self, preprocessing: Preprocessing, objective: Objective, intervals: IntervalEstimator | None = None
    ) -> None:
        self._preprocessing, self._objective, self._intervals = preprocessing, objective, intervals
        self._meters = {name: LossMeter(loss) for name, (loss, _) in objective.items()}
        self._losses: dict[str, list[tuple[float, float]]] = defaultdict(list)

    def use_targets(self, targets: Mapping[str, Target]) -> None:
        """Scores with these calibrated targets from now on."""
        self._preprocessing = self._preprocessing.with_targets(targets)

    @_overflowing
    def add(self, outputs: Outputs, targets: Outputs, samples: Samples) -> Outputs:
        """Returns the summary of each head."""
        summaries = {}
        if self._intervals:
            self._intervals.add(outputs, targets, samples)
        for name, target in self._preprocessing.targets.items():
            summaries[name] = target.summarize(outputs[name], targets[name], samples)
            if divisor := self._objective[name][0].divisor(targets[name]):
                loss = self._meters[name](outputs[name], targets[name])
                self._losses[name].append((loss * divisor, divisor))
        return summaries

    @_overflowing
    def close(self, summaries: Outputs) -> dict[str, float]:
        """Returns the metrics of all that `add` gave, packed with any intervals, and starts afresh."""
        metrics = {"loss": 0.0}
        for name, target in self._preprocessing.targets.items():
            own_loss = float(np.divide(*np.reshape(self._losses.pop(name, []), (-1, 2)).sum(axis=0)))
            total = metrics["loss"] + own_loss * self._objective[name][1]
            scores = {"loss": own_loss, **target.score(summaries[name])}
            metrics |= {self._preprocessing.metric_name(name, key): each for key, each in scores.items()}
            metrics["loss"] = total
        return packed(metrics, self._intervals.close(metrics, summaries)) if self._intervals else metrics


class EvalSet:
    """Holds samples that are encoded once, to be scored again and again."""

    def __init__(
        self,
        preprocessing: Preprocessing,
        objective: Objective,
        samples: Samples,
        scratch: Path,
        holdout: Holdout | None = None,
        examples: Examples | None = None,
    ) -> None:
        """Encodes the samples, unless `examples` has them as the predictor takes them."""
        self._holdout = holdout
        self._preprocessing, self._objective, self._samples = preprocessing, objective, samples
        self.examples = examples or preprocessing.examples(samples, scratch)
        self._accumulator = MetricAccumulator(preprocessing, objective)
        self._long_clips: dict[int, LongClips] = {}

    @property
    def has_decoded_targets(self) -> bool:
        return Examples({}, self.examples.targets).is_decoded

    def measure(self, predictor: Predictor) -> dict[str, float]:
        """Returns the loss and each task's metrics, which are NaN or infinite where outputs overflow."""
        return self.score(self._outputs(predictor))

    def measure_with_intervals(self, predictor: Predictor, batch_size: int | None = None) -> dict[str, float]:
        """Returns the metrics of `measure`, packed with their intervals."""
        return self.score(self._outputs(predictor, batch_size), self._accumulator_with_intervals)

    def calibrate_and_measure(self, predictor: Predictor) -> tuple[dict[str, Target], dict[str, float]]:
        """Returns the targets calibrated on these samples, and `measure_with_intervals` with them."""
        outputs_of, accumulator = self._outputs(predictor), self._accumulator_with_intervals
        # The outputs are kept for scoring, so that the network runs once. Of very many, a sample calibrates.
        width = sum(math.prod(each.shape) for each in self._preprocessing.targets.values())
        stride = math.ceil(len(self._samples) * width / _MAX_CALIBRATION_VALUES)
        sampled = parts(self._preprocessing, len(self._samples))[::stride]
        learning = {name: each for name, each in self._preprocessing.targets.items() if each.calibrates}
        kept = {part.start: outputs_of(part) for part in sampled if learning}
        rows = np.concatenate([np.arange(part.start, part.stop) for part in sampled])
        targets = {}
        for name, target in learning.items():
            outputs = np.concatenate([each[name] for each in kept.values()])
            if np.isfinite(outputs).all():
                encoded = np.asarray(self.examples.targets[name][rows])
                targets[name] = _overflowing(target.calibrated)(outputs, encoded, self._samples[rows])
        accumulator.use_targets(targets)
        return targets, self.score(lambda part: kept.pop(part.start, None) or outputs_of(part), accumulator)

    @cached_property
    def _accumulator_with_intervals(self) -> MetricAccumulator:
        intervals = IntervalEstimator(self._preprocessing, self._objective, self._samples, self._holdout)
        return MetricAccumulator(self._preprocessing, self._objective, intervals)

    def _outputs(self, predictor: Predictor, batch_size: int | None = None) -> Callable[[slice], Outputs]:
        def predicted(part: slice) -> Outputs:
            inputs, rows = Examples(self.examples.inputs), np.arange(part.start, part.stop)
            # A part has more rows than a batch, and so keeps more threads decoding.
            examples = inputs.take(rows) if inputs.is_decoded else replace(inputs, rows=rows)
            if part.start not in self._long_clips:
                self._long_clips[part.start] = LongClips(self._preprocessing, self._samples[part])
                self._long_clips[part.start].keep(len(rows) / len(self._samples))
            run = partial(predictor.run, batch_size=batch_size or batch_size_for(self._preprocessing))
            return self._long_clips[part.start].pooled(examples, run)

        return predicted

    def baseline(self) -> Baseline:
        metrics = self.score(
            lambda part: baseline_outputs(self._preprocessing, self._objective, self._samples[part]),
            MetricAccumulator(self._preprocessing.uncalibrated(), self._objective),
        )
        return Baseline(baseline_name(self._preprocessing, self._objective), metrics)

    @_overflowing
    def score(
        self, outputs_of: Callable[[slice], Outputs], accumulator: MetricAccumulator | None = None
    ) -> dict[str, float]:
        accumulator, summaries = accumulator or self._accumulator, []
        for part in parts(self._preprocessing, len(self._samples)):
            rows = np.arange(part.start, part.stop)
            targets = {name: np.asarray(each[rows]) for name, each in self.examples.targets.items()}
            summaries.append(accumulator.add(outputs_of(part), targets, self._samples[part]))
        names = self._preprocessing.targets
        return accumulator.close({name: np.concatenate([each[name] for each in summaries]) for name in names})


def monitors(preprocessing: Preprocessing) -> list[str]:
    """Returns the metrics that an epoch logs."""
    names = preprocessing.metric_names()
    return [*(f"val_{name}" for name in names), *(name for name in ("loss", "accuracy") if name in names)]
