"""Warnings of inputs that are unlike those of training."""

from collections.abc import Iterable

import numpy as np

from app.data.dataset import Column, number_label
from app.data.spelling import is_gap
from app.errors import listing
from app.learning.features import CategoryFeature, ClassTokenFeature, Feature, NumberFeature
from app.learning.samples import Samples

# Training's range is not stored. So far out, even a long tail has few rows to learn from.
_MOST_DEVIATIONS = 10


def novelty_warnings(samples: Samples, features: Iterable[Feature]) -> list[str]:
    dataset, warnings = samples.dataset, []
    for feature in features:
        if isinstance(feature, CategoryFeature | ClassTokenFeature):
            warnings += _unseen(feature, dataset[feature.column])
        elif isinstance(feature, NumberFeature):
            warnings += _far_out(feature, dataset[feature.column])
    return list(dict.fromkeys(warnings))


def _unseen(feature: CategoryFeature | ClassTokenFeature, column: Column) -> list[str]:
    labels = column.categorical().labels
    unseen = [each for each in labels if feature.position(each) == len(feature.classes) and not is_gap(each)]
    if not unseen:
        return []
    return [f"Training never saw {listing(unseen)} in `{column.name}`, so that counts as a gap."]


def _far_out(feature: NumberFeature, column: Column) -> list[str]:
    if feature.scaling is None:
        return []
    (mean,), (std,) = feature.scaling.mean, feature.scaling.std
    far = np.unique(column.values[np.abs(column.values - mean) > _MOST_DEVIATIONS * std])
    if not len(far):
        return []
    shown = listing(map(number_label, far.tolist()), 3)
    return [
        f"`{column.name}` has {shown}, over {_MOST_DEVIATIONS} standard "
        f"deviations from training's mean of {mean:.7g}. Predictions that far out are unreliable."
    ]
