"""Declares what a task can ask of a strong baseline, which is fitted and scored on one split."""

from typing import Protocol

from app.learning.samples import Samples
from app.learning.scaling import Floats
from engine.kernels.dtypes import Array


class Learner(Protocol):
    """Learns each column that it is given for the `training` samples, and answers for the validation ones."""

    training: Samples

    def logits(self, truth: Array, classes: int) -> Floats:
        """Takes class numbers, and returns logits by sample, column and class."""

    def estimates(self, values: Floats) -> Floats:
        """Takes numbers, and returns estimates by sample and column."""
