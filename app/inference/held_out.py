"""Chooses which rows of a dataset a checkpoint is scored on."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from app.data.dataset import Dataset
from app.data.importing import Retyped
from app.data.readers.options import ImportOptions
from app.data.uploads import no_progress
from app.errors import Refusal
from app.inference.predicting import reader_for
from app.learning.labelled_data import LabelledData
from app.learning.lineage import Lineage, RowHistory, answers_in, input_columns
from app.learning.out_of_fold import OutOfFold
from app.learning.recipe import Recipe
from app.learning.repeated_text import with_repeats
from app.learning.runtime import warnings_for
from app.learning.samples import Samples
from app.learning.splits import Holdout
from engine.train import Examples

Encode = Callable[[Samples, Path | None], Examples]
"""Encodes samples for a checkpoint's predictor, with any large arrays in a scratch folder."""

_SCORE_THEM_ANYWAY = "Score it on new rows, or send `split: train` to see how well it fits its training rows."


@dataclass(frozen=True)
class EvaluationOptions:
    """Holds what an evaluation is asked for."""

    dataset_id: int
    split: str | None
    batch_size: int | None
    threshold: float | None
    copies: Lineage = ()


def open_dataset(recipe: Recipe, folder: Path) -> Dataset:
    """Returns a stored dataset as the checkpoint with this recipe reads it."""
    dataset, reader = Dataset.load(folder), reader_for(recipe)
    if mark := reader.mark_to_import_with(dataset):
        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            again = Retyped(folder, ImportOptions.model_validate({"decimal": mark}))
            dataset = again.read(Path(scratch), Path(scratch), no_progress)
    return reader.stored(dataset)


def rows_to_evaluate(
    recipe: Recipe, folder: Path, asked: EvaluationOptions
) -> tuple[str | None, Samples, list[str]]:
    """Returns the split that is meant, its samples, and what to know of them and of the rows left out."""
    dataset = open_dataset(recipe, folder)
    split, samples, warnings = samples_to_score(recipe, dataset, asked.dataset_id, asked.split, asked.copies)
    preprocessing = recipe.for_rows(None)
    return split, preprocessing.cut(samples), [*warnings, *warnings_for(preprocessing, samples)]


def samples_to_score(
    recipe: Recipe, dataset: Dataset, dataset_id: int, split: str | None, copies: Lineage = ()
) -> tuple[str | None, Samples, list[str]]:
    """Returns the split that is meant, its samples, and warnings of rows that are left out.

    Only `train` has rows that the weights learnt from, provided that `encoder_for` encodes them, since an
    ensemble's `validation` is predicted out of fold. Asking for the split that it returns gives the same.
    `copies` are more ways in which the rows of its lineage may read.
    """
    preprocessing, holdout = recipe.for_rows(None), recipe.holdout
    labelled = LabelledData(dataset, preprocessing.targets.values(), preprocessing.timeline)
    # A contest's test split has no target to score by.
    split = split or ("test" if "test" in dataset.splits and labelled.has_targets("test") else None)
    is_own = holdout is not None and holdout.dataset_id == dataset_id
    if holdout and is_own and split != "test":
        split = split or "validation"
        is_out_of_fold = _is_out_of_fold(holdout, dataset, dataset_id, split)
        # No member saw a dataset's own `validation` split, which is therefore scored like any new rows.
        is_the_jobs = is_out_of_fold or holdout.members == 1 or split == "train"
        if is_the_jobs and len(samples := _as_in_its_job(holdout, labelled, split)):
            warnings = labelled.warnings() if labelled.timeline else []
            return split, samples, [_out_of_fold_note(holdout), *warnings] if is_out_of_fold else warnings
    if split == "train" and split in dataset.splits:
        return split, labelled.require(split), labelled.warnings(split)
    inputs = input_columns(preprocessing, dataset)
    history = RowHistory.of((*(recipe.lineage or ()), *copies), dataset, inputs)
    if split is None and history.learnt.any():
        split = "validation"
    # A copy of the job's dataset, or one that has grown, gets the splits that it lacks from the lineage.
    is_implied = split in ("train", "validation") and split not in dataset.splits and history.learnt.any()
    within = None if is_implied else split
    samples, warnings = labelled.require(within), labelled.warnings(within)
    learnt = answers_in(with_repeats(inputs, history.learnt), samples, labelled.timeline)
    if split == "train":
        return split, samples[learnt], warnings
    what = f"{len(samples):,} {f'{within} ' if within else ''}{'windows' if labelled.timeline else 'rows'}"
    if learnt.all():
        raise Refusal(f"This checkpoint learnt from all {what}, so none is held out. {_SCORE_THEM_ANYWAY}")
    if learnt.any():
        warnings.append(f"The checkpoint learnt from {learnt.sum():,} of the {what}, so those are left out.")
    if history.untold or (recipe.lineage is None and not is_own):
        warnings.append("It cannot be told whether the checkpoint learnt from any of these rows.")
    return split, samples[~learnt], warnings


def encoder_for(recipe: Recipe, dataset: Dataset, dataset_id: int, split: str | None) -> Encode:
    """Returns how to encode what `samples_to_score` gave, so that no member predicts a row that it learnt."""
    preprocessing, holdout = recipe.for_rows(None), recipe.holdout
    if holdout is None or not _is_out_of_fold(holdout, dataset, dataset_id, split):
        return preprocessing.examples
    labelled = LabelledData(dataset, preprocessing.targets.values(), preprocessing.timeline)
    out_of_fold = OutOfFold(preprocessing, holdout, labelled)
    return lambda samples, scratch: out_of_fold(preprocessing.examples(samples, scratch), samples)


def _is_out_of_fold(holdout: Holdout, dataset: Dataset, dataset_id: int, split: str | None) -> bool:
    is_own = holdout.members > 1 and holdout.dataset_id == dataset_id
    return is_own and split == "validation" and split not in dataset.splits


def _out_of_fold_note(holdout: Holdout) -> str:
    return (
        f"These scores are out-of-fold: each row is predicted by the one of {holdout.members} members that "
        "never learnt from it."
    )


def _as_in_its_job(holdout: Holdout, labelled: LabelledData, split: str) -> Samples:
    """Returns a split as the job made it, or no samples for a `validation` split that it did not use."""
    training, validation = holdout.split(labelled)
    if (
        not len(samples := training if split == "train" else validation)
        and split not in labelled.dataset.splits
    ):
        raise Refusal(
            f"This checkpoint's job held out no rows, so there is no `validation` split. {_SCORE_THEM_ANYWAY}"
        )
    return samples
