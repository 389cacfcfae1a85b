"""Chooses the rows that a suggested job holds out."""

import numpy as np

from app.data.dataset import Dataset
from app.data.date_parts import whole_time
from app.data.trends import followed_time
from app.errors import listing
from app.learning.draft import JobDraft
from app.learning.spec import JobData, listed
from app.learning.task_inference import columns_of
from app.learning.tasks import Task

WANTED_VALIDATION_ROWS = 40
MIN_VALIDATION, MAX_VALIDATION = 0.1, 0.25

_LITTLE_VALIDATION = 0.05
_AMPLE_VALIDATION_ROWS = 400
_SCARCE_ROWS = 2000


def hold_out_for_backbone(draft: JobDraft, *, is_frozen: bool) -> None:
    """Holds out few rows where those are enough. A head that trains alone needs them only to be scored."""
    is_scarce = is_frozen and draft.rows < _SCARCE_ROWS
    wanted = WANTED_VALIDATION_ROWS if is_scarce else _AMPLE_VALIDATION_ROWS
    if draft.rows * _LITTLE_VALIDATION >= wanted and "validation" not in draft.dataset.splits:
        draft.data["validation"] = _LITTLE_VALIDATION
        draft.reasons.append(
            f"Only {_LITTLE_VALIDATION:.0%} of the rows are held out, so that it learns from more."
        )
    elif not is_frozen:
        hold_out_more(draft)


def hold_out_more(draft: JobDraft) -> None:
    """Holds out more of a small dataset, unless its folds hold out every row."""
    is_all_held = "folds" in draft.job and "time" not in draft.data
    if (
        (share := _share(draft)) != MIN_VALIDATION
        and not is_all_held
        and "validation" not in draft.dataset.splits
    ):
        draft.data["validation"] = share
        draft.reasons.append(f"There are few rows, so {share:.0%} of them are held out.")


def _share(draft: JobDraft) -> float:
    return (
        round(float(np.clip(WANTED_VALIDATION_ROWS / draft.rows, MIN_VALIDATION, MAX_VALIDATION)) * 20) / 20
    )


def split_by_time(draft: JobDraft, task: type[Task]) -> None:
    """Holds out the latest rows where the target follows time."""
    if "validation" in draft.dataset.splits or "group" in draft.data:
        return
    spec = JobData(**draft.data, validation=_share(draft))
    if spec.time is None and (time := _time_to_split_by(draft.dataset, spec, task)):
        draft.data["time"] = time
        draft.reasons.append(
            f"{listing(listed(spec.target))} follows `{time}`, so the latest period is held out, "
            "as the future will be."
        )


def _time_to_split_by(dataset: Dataset, spec: JobData, task: type[Task]) -> str | None:
    """Returns the time that the target follows, unless a split by it would part the classes."""
    targets = columns_of(dataset, spec.target)
    time = followed_time(dataset, targets, are_classes=task.gives == "logits")
    if time is None:
        return None
    rows = dataset.rows("train" if "train" in dataset.splits else None)
    rows = rows[targets[0].present(rows)]
    moments = np.nan_to_num(whole_time(dataset, time).values[rows], nan=-np.inf)
    is_early = moments < np.quantile(moments, 1 - spec.validation, method="higher")
    return (
        time if is_early.any() and not task.is_parted_by(dataset, targets[0], rows, is_early, time) else None
    )
