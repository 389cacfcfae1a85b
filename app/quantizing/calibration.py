"""Chooses the rows that set the ranges of a network's activations. None of them is scored."""

from pathlib import Path

import numpy as np

from app.data.dataset import Rows
from app.errors import Refusal
from app.inference.held_out import open_dataset
from app.learning.labelled_data import LabelledData
from app.learning.recipe import Recipe
from app.learning.samples import Samples

_MAX_SAMPLES = 128
_MAX_SHARE_SET_ASIDE = 0.25


def calibration_samples(
    recipe: Recipe, scored: Samples, dataset_id: int, training_folder: Path | None
) -> tuple[Samples, Samples, list[str]]:
    """Returns the samples to calibrate on, those that are left to score, and what to know of that.

    `training_folder` has the dataset that the checkpoint learnt from, if that is still here.
    """
    preprocessing, holdout, dataset = recipe.for_rows(None), recipe.holdout, scored.dataset
    is_elsewhere = holdout is not None and holdout.dataset_id != dataset_id
    if training_folder and is_elsewhere:
        dataset = open_dataset(recipe, training_folder)
    labelled = LabelledData(dataset, preprocessing.targets.values(), preprocessing.timeline)
    if holdout and training_folder:
        training = holdout.split(labelled)[0]
    else:
        training = labelled.of("train" if "train" in dataset.splits else None)
    if dataset is scored.dataset:
        training = training[~np.isin(training.rows, scored.rows)]
    if len(training):
        training = preprocessing.cut(training)
        return training[_drawn(len(training), _MAX_SAMPLES)], scored, []
    # Every row is scored, as it is out of fold for an ensemble.
    if len(scored) < 2:
        raise Refusal("One row is too few both to calibrate the int8 variant and to score it. Give it more.")
    places = _drawn(len(scored), min(_MAX_SAMPLES, max(1, int(_MAX_SHARE_SET_ASIDE * len(scored)))))
    note = f"{len(places):,} of the {len(scored):,} rows calibrate the variant, so those are not scored."
    return scored[places], scored[np.setdiff1d(np.arange(len(scored)), places)], [note]


def _drawn(count: int, maximum: int) -> Rows:
    return np.sort(np.random.default_rng(0).choice(count, min(count, maximum), replace=False))
