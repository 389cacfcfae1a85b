"""Which rows of a dataset a checkpoint is scored on."""

from app.checkpoints.recipe import Recipe
from app.data.dataset import Dataset
from app.errors import Refusal
from app.learning.pool import Pool
from app.learning.samples import Samples
from app.learning.splits import Holdout


def samples_to_score(
    recipe: Recipe, dataset: Dataset, dataset_id: int, split: str | None
) -> tuple[str | None, Samples, list[str]]:
    """The split that is meant, its samples, and warnings of rows that are left out."""
    preprocessing, holdout = recipe.for_rows(None), recipe.holdout
    pool = Pool(dataset, preprocessing.targets.values(), preprocessing.timeline)
    split = split or ("test" if "test" in dataset.splits else None)
    if holdout and holdout.dataset_id == dataset_id and split in ("train", "validation"):
        return split, _as_in_its_job(holdout, pool, split), []
    return split, pool.require(split), pool.warnings(split)


def _as_in_its_job(holdout: Holdout, pool: Pool, split: str) -> Samples:
    training, validation = holdout.split(pool)
    if len(samples := training if split == "train" else validation):
        return samples
    if split not in pool.dataset.splits:
        raise Refusal("This checkpoint's job held out no rows, so there is no `validation` split.")
    return pool.require(split)
