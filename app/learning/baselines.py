"""What a model that has learnt nothing would give, at its best under the model's own loss."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.learning.preprocessing import Preprocessing
from app.learning.samples import Samples
from app.learning.scaling import Floats
from app.learning.tasks import Classification, Multilabel, Reconstruction, Regression, Target
from app.learning.tasks.base import repeated
from app.learning.tasks.classification import Choice
from engine.train.losses import BCEWithLogitsLoss, CrossEntropyLoss, HuberLoss, L1Loss, Loss
from engine.train.step import Objective

# Where classes are balanced, a constant ties them all. So small a lead settles it, and leaves the loss alone.
_MAJORITY_LEAD = 2e-3
_HUBER_BISECTIONS = 16
_ROBUST_NAMES: dict[type[Loss], str] = {L1Loss: "the median", HuberLoss: "the best constant"}


def naive_outputs(
    preprocessing: Preprocessing, objective: Objective, samples: Samples
) -> dict[str, NDArray[Any]]:
    return {name: _best(each, objective[name][0], samples) for name, each in preprocessing.targets.items()}


def baseline_name(preprocessing: Preprocessing, objective: Objective) -> str:
    names = (_name(target, objective[name][0]) for name, target in preprocessing.targets.items())
    return " and ".join(dict.fromkeys(names))


def _name(target: Target, loss: Loss) -> str:
    has_median = isinstance(target, Regression | Reconstruction) and target.median
    return _ROBUST_NAMES.get(type(loss), target.baseline) if has_median else target.baseline


def _best(target: Target, loss: Loss, samples: Samples) -> Floats:
    if isinstance(target, Choice | Multilabel):
        return repeated(_best_logits(target, loss, target.naive(samples[:1])[0]), len(samples))
    if isinstance(target, Regression | Reconstruction) and target.median:
        if isinstance(loss, L1Loss):
            return target.naive(samples, median=True)
        if isinstance(loss, HuberLoss):
            ends = [target.naive(samples[:1], median=median)[0] for median in (False, True)]
            return repeated(_huber_centre(target.encode(samples), ends, loss.delta), len(samples))
    return target.naive(samples)


def _best_logits(target: Target, loss: Loss, priors: Floats) -> Floats:
    """`priors` give each class its share of training, which is best for Dice and for unweighted losses."""
    logits = priors.astype(np.float64)
    if isinstance(loss, BCEWithLogitsLoss):
        logits += _log(loss.pos_weight or (1.0,))
        lead = np.sign(priors)
    else:
        lead = priors == priors.max(axis=0)
    if isinstance(loss, CrossEntropyLoss) and (loss.weight or loss.label_smoothing):
        shares = np.exp(logits) / np.exp(logits).sum(axis=0)
        smoothed = (1 - loss.label_smoothing) * shares + loss.label_smoothing / len(shares)
        logits = (np.log(smoothed).T + _log(loss.weight or (1.0,))).T
    is_tied = (logits != priors).any() or (isinstance(target, Classification) and target.is_balanced)
    return logits + _MAJORITY_LEAD * lead if is_tied else logits


def _log(weights: tuple[float, ...]) -> Floats:
    return np.asarray(np.log(np.maximum(weights, np.finfo(np.float32).tiny)))


def _huber_centre(targets: Floats, ends: list[Floats], delta: float) -> Floats:
    """Returns the constant with the least Huber loss on these targets, between training's mean and median."""
    low, high = np.min(ends, axis=0), np.max(ends, axis=0)
    for _ in range(_HUBER_BISECTIONS):
        middle = (low + high) / 2
        is_too_low = np.clip(targets - middle, -delta, delta).sum(axis=0) > 0
        low, high = np.where(is_too_low, middle, low), np.where(is_too_low, high, middle)
    return np.asarray((low + high) / 2)
