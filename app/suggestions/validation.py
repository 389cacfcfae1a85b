"""How a suggested job is judged: the rows it holds out, the metric it watches, and where it says yes."""

import numpy as np

from app.data.dataset import Column, Dataset, Rows
from app.data.date_parts import whole_time
from app.data.targets import classes_differ
from app.data.trends import followed_time
from app.learning.samples import Flags, Samples
from app.learning.spec import JobData
from app.learning.task_inference import columns_of
from app.learning.tasks import Classification, Forecasting, Multilabel, Reconstruction, Regression, Target

RARE_SHARE = 0.1  # of the rows of the commonest class
UNEVEN_SHARE = 0.3
WANTED_VALIDATION_ROWS = 40
MIN_VALIDATION, MAX_VALIDATION = 0.1, 0.25
# With fewer, a score that counts rows moves in steps so large that luck picks the epoch.
MIN_ROWS_TO_COUNT = 150
MIN_ROWS_TO_RANK = 100


def validation_share(rows: int) -> float:
    return round(float(np.clip(WANTED_VALIDATION_ROWS / rows, MIN_VALIDATION, MAX_VALIDATION)) * 20) / 20


def time_to_split_by(dataset: Dataset, spec: JobData) -> str | None:
    """Returns the time that the target follows, unless a split by it would part the classes."""
    targets, are_classes = columns_of(dataset, spec.target), spec.task != "regression"
    time = followed_time(dataset, targets, are_classes=are_classes)
    if time is None:
        return None
    rows = dataset.rows("train" if "train" in dataset.splits else None)
    rows = rows[targets[0].present(rows)]
    moments = np.nan_to_num(whole_time(dataset, time).values[rows], nan=-np.inf)
    is_early = moments < np.quantile(moments, 1 - spec.validation, method="higher")
    if not is_early.any():
        return None
    if spec.task == "classification" and _parts_classes(dataset, targets[0], rows, is_early, time):
        return None
    return time


def _parts_classes(dataset: Dataset, target: Column, rows: Rows, is_early: Flags, time: str) -> bool:
    """Whether the classes were only gathered in turn, so that a split by time would keep them apart."""
    _, codes, counts = np.unique(target.values[rows], return_inverse=True, return_counts=True)
    early = np.bincount(codes[is_early], minlength=len(counts))
    if counts[early == 0].sum() > np.count_nonzero(~is_early) / 2:
        return True
    # Of two classes, a late period with only one is just what a trend gives.
    is_scarce = 3 * (counts - early) < counts * np.mean(~is_early)
    is_unscored = len(counts) > 2 and counts[is_scarce].sum() >= UNEVEN_SHARE * len(rows)
    others = Dataset([each for each in dataset.columns if each.name != time])
    return bool(is_unscored) and classes_differ(target, others)


def has_rare_classes(target: Target) -> bool:
    if isinstance(target, Multilabel):
        return float(np.median(target.shares)) < RARE_SHARE
    return isinstance(target, Classification) and min(target.counts) < RARE_SHARE * max(target.counts)


def monitor_for(target: Target, validation: Samples) -> str:
    """Returns the metric that a person would judge by, or the loss where that would be too noisy."""
    if isinstance(target, Regression | Forecasting | Reconstruction):
        return "val_mae" if target.has_outliers(validation) else "val_rmse"
    if "iou" in target.metrics:
        return "val_iou"
    if len(validation) < MIN_ROWS_TO_COUNT:
        return "val_loss"
    if not isinstance(target, Classification):
        return "val_f1"
    is_binary = len(target.classes) == 2
    if min(target.counts) >= (UNEVEN_SHARE if is_binary else RARE_SHARE) * max(target.counts):
        return "val_accuracy"
    # Each class weighs the same in these, so their noise is that of the rarest.
    counts = np.bincount(target.positions(validation))
    counts = counts[counts > 0]
    if len(counts) < 2 or len(counts) ** 2 / np.sum(1 / counts) < MIN_ROWS_TO_RANK:
        return "val_loss"
    return "val_auc" if is_binary else "val_balanced_accuracy"
