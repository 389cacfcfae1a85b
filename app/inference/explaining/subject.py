"""Holds the sample that is explained, and the one number of its prediction that is the subject."""

from collections.abc import Mapping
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
from app.learning.tasks import Target
from app.learning.tasks.base import ExplainedOutput
from engine.errors import suggest
from engine.train import Examples
from engine.train.examples import Values

Inputs = dict[str, NDArray[Any]]

_MAX_BATCH_SIZE = 32


def as_arrays(inputs: Mapping[str, Values]) -> Inputs:
    return {name: values[np.arange(len(values))] for name, values in inputs.items()}


def choose_label(target: Target, prediction: dict[str, Any], asked: str | None) -> str:
    labels = target.output_names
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

    @cached_property
    def focus(self) -> ExplainedOutput:
        return ExplainedOutput(self.sample, self.inputs, self.target.output_names.index(self.label))

    def copies(self, count: int) -> tuple[Samples, Inputs]:
        first = np.zeros(count, np.int64)
        return self.sample[first], {name: values[first] for name, values in self.inputs.items()}

    def outputs(self, inputs: Inputs) -> Floats:
        """Returns the outputs for variants, which are filled up to whole batches so that one plan serves."""
        count = len(next(iter(inputs.values())))
        rows = np.resize(np.arange(count), count + -count % self.batch_size)
        return self.model.predictor.run(Examples(inputs, rows=rows), self.batch_size)[self.output][:count]

    def scores(self, outputs: Floats, inputs: Inputs) -> Floats:
        """Returns the explained number for variants of the sample."""
        wide = outputs.astype(np.float64)
        if not np.isfinite(wide).all():
            raise Refusal("The model's outputs overflow on a variant of this input, so it is not explained.")
        return self.target.explained(self.focus, wide, inputs)
