"""Applies the threshold that was chosen for a checkpoint. Its stored recipe stays as training left it."""

from app.learning.recipe import Recipe
from app.learning.recipe_codec import load_recipe
from app.store import Store
from app.store.tables import CheckpointRow


def recipe_in_use(checkpoint: CheckpointRow) -> Recipe:
    """Returns the recipe that the checkpoint predicts with."""
    return load_recipe(checkpoint.recipe).with_threshold(checkpoint.threshold)


def keep_threshold(store: Store, checkpoint: CheckpointRow, threshold: float | None) -> CheckpointRow:
    """Stores a threshold, or None to go back to training's. A model that has no use for one is refused."""
    load_recipe(checkpoint.recipe).with_threshold(threshold)
    return store.checkpoints.set_threshold(checkpoint.id, threshold)
