"""Defines what the tasks that estimate numbers share."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from app.learning.samples import Flags, Samples
from app.learning.scaling import Floats
from app.learning.tasks.base import NUMBER_LOSSES, LossConfig, Task, repeated

_HUBER_BISECTIONS = 16
_ROBUST_NAMES = {"L1Loss": "the median", "HuberLoss": "the best constant"}

_AGREEING_SHARE = 0.05  # of the answers' standard deviation


class NumericTask(Task):
    losses: ClassVar[tuple[str, ...]] = NUMBER_LOSSES

    @abstractmethod
    def has_outliers(self, samples: Samples) -> bool:
        """Returns whether an outlier among the samples would rule their RMSE."""

    def monitor(self, validation: Samples) -> str:
        return "val_mae" if self.has_outliers(validation) else "val_rmse"

    def agreement(self, outputs: Floats, others: Floats, spread: Floats) -> Flags:
        return np.asarray(np.abs(outputs - others) <= _AGREEING_SHARE * spread)


class ConstantBaselineTask(NumericTask):
    """Is the base of tasks whose baseline is the constant that is best under the loss."""

    baseline = "the mean"

    median: tuple[float, ...]

    @abstractmethod
    def naive(self, samples: Samples, *, median: bool = False) -> Floats:
        """Returns training's mean, or its `median`, which is the best constant under L1."""

    def baseline_name(self, loss: LossConfig) -> str:
        return _ROBUST_NAMES.get(loss["type"], self.baseline) if self.median else self.baseline

    def baseline_outputs(self, loss: LossConfig, samples: Samples) -> Floats:
        if self.median and loss["type"] == "HuberLoss":
            ends = [self.naive(samples[:1], median=median)[0] for median in (False, True)]
            return repeated(_huber_centre(self.encode(samples), ends, loss["delta"]), len(samples))
        return self.naive(samples, median=bool(self.median) and loss["type"] == "L1Loss")


def _huber_centre(targets: Floats, ends: list[Floats], delta: float) -> Floats:
    """Returns the constant with the least Huber loss on these targets, between training's mean and median."""
    low, high = np.min(ends, axis=0), np.max(ends, axis=0)
    for _ in range(_HUBER_BISECTIONS):
        middle = (low + high) / 2
        is_too_low = np.clip(targets - middle, -delta, delta).sum(axis=0) > 0
        low, high = np.where(is_too_low, middle, low), np.where(is_too_low, high, middle)
    return np.asarray((low + high) / 2)
