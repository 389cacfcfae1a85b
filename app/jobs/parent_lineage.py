"""Finds the lineage of the checkpoint that a job starts from."""

from collections.abc import Iterator
from contextlib import suppress

from app.data.dataset import Dataset
from app.data.library import Library
from app.errors import NotFound
from app.learning.labelled_data import LabelledData
from app.learning.lineage import Lineage, SeenRows, input_columns
from app.learning.preprocessing import Preprocessing
from app.learning.recipe import Recipe
from app.learning.recipe_codec import load_recipe
from app.learning.validation_split import RowIdentity
from app.store import Store
from app.store.tables import BACKBONE, CheckpointRow


def lineage_of(store: Store, library: Library, checkpoint: CheckpointRow, dataset: Dataset) -> Lineage:
    """Returns the rows that a checkpoint has seen, in the terms of `dataset` wherever that can be done."""
    lineage = tuple(_ancestry(store, library, checkpoint, dataset))
    carried = (
        seen.carried_over(source, dataset) if (source := _opened(library, seen.dataset_id)) else seen
        for seen in lineage
    )
    return (*carried, *_as_rounded(library, lineage, dataset))


def rounded_copies(store: Store, library: Library, checkpoint_id: int, dataset_id: int) -> Lineage:
    """Returns the rows that a checkpoint has seen, as they read in a dataset that has other digits."""
    lineage = load_recipe(store.checkpoints.get(checkpoint_id).recipe).lineage or ()
    others = tuple(seen for seen in lineage if seen.dataset_id != dataset_id)
    return _as_rounded(library, others, library.open(dataset_id))


def _as_rounded(library: Library, lineage: Lineage, dataset: Dataset) -> Lineage:
    sources = ((seen, _opened(library, seen.dataset_id)) for seen in lineage)
    found = (seen.as_rounded(source, dataset) for seen, source in sources if source is not None)
    return tuple(filter(None, found))


def _ancestry(
    store: Store, library: Library, checkpoint: CheckpointRow, dataset: Dataset
) -> Iterator[SeenRows]:
    """Yields a checkpoint's lineage. Release 0.1.0 kept none, so that is rebuilt from jobs and datasets."""
    recipe = load_recipe(checkpoint.recipe)
    if recipe.lineage is not None or recipe.preprocessing is None or BACKBONE in checkpoint.recipe:
        yield from recipe.lineage or ()
        return
    yield from _rebuilt(recipe, library, dataset)
    parent_id = store.jobs.get(checkpoint.job_id).init_checkpoint_id if checkpoint.job_id else None
    if parent_id is not None:
        try:
            parent = store.checkpoints.get(parent_id)
        except NotFound:
            yield from _unrecorded(recipe.preprocessing, dataset)
        else:
            yield from _ancestry(store, library, parent, dataset)


def _rebuilt(recipe: Recipe, library: Library, dataset: Dataset) -> Lineage:
    preprocessing, holdout = recipe.for_rows(None), recipe.holdout
    if holdout is None or (source := _opened(library, holdout.dataset_id)) is None:
        return _unrecorded(preprocessing, dataset)
    labelled = LabelledData(source, preprocessing.targets.values(), preprocessing.timeline)
    training, validation = holdout.split(labelled)
    rows = RowIdentity.of(labelled, input_columns(preprocessing, source), holdout.candidates(labelled)[0])
    return (rows.seen(labelled, training, validation, holdout.dataset_id),)


def _unrecorded(preprocessing: Preprocessing, dataset: Dataset) -> Lineage:
    """Returns a lineage that counts every row as trained on, unless the dataset has other classes."""
    if any(target.is_foreign_to(dataset) for target in preprocessing.targets.values()):
        return ()
    return (SeenRows(tuple(preprocessing.columns())),)


def _opened(library: Library, dataset_id: int | None) -> Dataset | None:
    with suppress(NotFound):
        return None if dataset_id is None else library.open(dataset_id)
    return None
