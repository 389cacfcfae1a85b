"""The sample that is explained, and the one number of its prediction that the explanation is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.errors import Refusal
from app.inference.predicting import Model
from app.learning.preprocessing import Preprocessing
from app.learning.runtime import batch_size_for
from app.learning.samples import Samples
from app.learning.scaling import Floats
from app.learning.tasks import Classification, Forecasting, Multilabel, Reconstruction, Regression, Target
from engine.errors import suggest
from engine.train import Examples
from engine.train.examples import Values

Inputs = dict[str, NDArray[Any]]

_MAX_BATCH_SIZE = 32


def as_arrays(inputs: Mapping[str, Values]) -> Inputs:
    return {name: values[np.arange(len(values))] for name, values in inputs.items()}


def labels_of(target: Target) -> Sequence[str]:
    """What can be explained of a head."""
    if isinstance(target, Classification | Multilabel):
        return target.classes
    if isinstance(target, Forecasting):
        return [f"{name} +{ahead + 1}" for ahead in range(target.horizon) for name in target.names()]
    return target.names() if isinstance(target, Regression) else ["error"]


def choose_label(target: Target, prediction: dict[str, Any], asked: str | None) -> str:
    labels = labels_of(target)
    if asked is not None and asked not in labels:
        raise Refusal(f"The model predicts no `{asked}`. {suggest(asked, labels)}")
    shares = prediction.get("probabilities", {})
    return asked or prediction.get("label") or max(labels, key=lambda label: shares.get(label, 0))


@dataclass(frozen=True)
class Subject:
    model: Model
    preprocessing: Preprocessing
    sample: Samples
    output: str
    label: str

    @property
    def target(self) -> Target:
        return self.preprocessing.targets[self.output]

    @cached_property
    def inputs(self) -> Inputs:
        return as_arrays(self.preprocessing.encode(self.sample))

    @cached_property
    def score(self) -> float:
        return float(self.scores(self.outputs(self.inputs), self.inputs)[0])

    @cached_property
    def batch_size(self) -> int:
        return min(_MAX_BATCH_SIZE, batch_size_for(self.preprocessing))

    @property
    def direction(self) -> Floats:
        """The weights of one row of outputs that pick the label's logit or value."""
        target = self.target
        if isinstance(target, Classification) and target.one_logit:
            return np.full((1, 1), 1 if self._place == target.positive else -1, np.float32)
        return np.eye(1, target.shape[0], self._place, np.float32)

    def copies(self, count: int) -> tuple[Samples, Inputs]:
        first = np.zeros(count, np.int64)
        return self.sample[first], {name: values[first] for name, values in self.inputs.items()}

    def outputs(self, inputs: Inputs) -> Floats:
        """Variants come in any number, so they are filled up to whole batches, which need just one plan."""
        count = len(next(iter(inputs.values())))
        rows = np.resize(np.arange(count), count + -count % self.batch_size)
        return self.model.predictor.run(Examples(inputs, rows=rows), self.batch_size)[self.output][:count]

    def scores(self, outputs: Floats, inputs: Inputs) -> Floats:
        """A class's log-odds, which unlike a probability never saturate, or a value in its own units."""
        target, wide = self.target, outputs.astype(np.float64)
        if not np.isfinite(wide).all():
            raise Refusal("The model's outputs overflow on a variant of this input, so it is not explained.")
        if isinstance(target, Reconstruction):
            own, given = self.inputs[target.input].reshape(1, -1), inputs[target.input].reshape(len(wide), -1)
            actual = np.where(given == own, target.unbounded(own, self.sample), given)
            errors = wide.reshape(len(wide), -1) - actual
            return np.asarray(np.sqrt(np.mean(errors**2, axis=1)))
        if isinstance(target, Regression | Forecasting):
            decoded = target.decode(wide, self.sample[np.zeros(len(wide), np.int64)])
            return np.reshape([each["value"] for each in decoded], (len(wide), -1))[:, self._place]
        logits: Floats = wide @ self.direction[0]
        if isinstance(target, Classification) and not target.one_logit:
            logits -= np.logaddexp.reduce(np.delete(wide, self._place, axis=1), axis=1)
        return logits

    @cached_property
    def _place(self) -> int:
        return labels_of(self.target).index(self.label)
