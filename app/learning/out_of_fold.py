"""Prepares a cross-validation's held-out samples, each for the one member that never learnt from it."""

from dataclasses import replace

from app.learning.labelled_data import LabelledData
from app.learning.preprocessing import Preprocessing
from app.learning.samples import Samples
from app.learning.splits import Holdout
from app.learning.target_encoding import class_statistics, with_statistics
from engine.train.ensemble_predictor import MEMBER
from engine.train.examples import Examples


class OutOfFold:
    """Marks examples with their members, so that an ensemble's predictor gives out-of-fold predictions."""

    def __init__(self, preprocessing: Preprocessing, holdout: Holdout, labelled: LabelledData) -> None:
        self._preprocessing, self._holdout = preprocessing, holdout
        # The stored target encoding has every row's own target in it, so each member needs its own.
        self._statistics = [
            class_statistics(preprocessing, training) for training, _ in holdout.folds(labelled)
        ]

    def __call__(self, examples: Examples, samples: Samples) -> Examples:
        """Takes the examples of some validation samples, whose arrays it may change in place."""
        members = self._holdout.fold_of(samples) - 1
        examples = with_statistics(self._preprocessing, examples, samples, self._statistics, members)
        return replace(examples, inputs={**examples.inputs, MEMBER: members})
