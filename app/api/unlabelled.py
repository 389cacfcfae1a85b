"""These routes predict the part of a checkpoint's own dataset that has no target."""

from typing import Annotated, Any

from fastapi import Query
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from pydantic import Field

from app.api.checkpoints import CheckpointDep
from app.api.common import Bench, Reply, TextFields, router_for
from app.api.predictions import file_reply
from app.api.scoring import Scoring, Scratch, scoring_threads
from app.common.schema import Threshold
from app.errors import NotFound, Refusal
from app.evaluations.unlabelled import unlabelled_rows, write_predictions
from app.learning.recipe_codec import load_recipe

router = router_for("checkpoints")


class Unlabelled(Reply):
    rows: int = Field(description="Of its dataset's test split, if that has no target. Otherwise 0.")


class UnlabelledQuery(TextFields):
    threshold: Threshold = None


@router.get("/checkpoints/{ref}/unlabelled", response_model=Unlabelled)
def count_unlabelled(bench: Bench, checkpoint: CheckpointDep) -> Any:
    """Counts the test rows without a target in the dataset that a checkpoint was trained on."""
    recipe = load_recipe(checkpoint.recipe)
    if recipe.holdout is None or recipe.preprocessing is None:
        return {"rows": 0}
    try:
        dataset = bench.library.open(recipe.holdout.dataset_id)
    except NotFound:  # A checkpoint outlives its dataset.
        return {"rows": 0}
    return {"rows": len(unlabelled_rows(dataset, recipe.preprocessing))}


@router.get("/checkpoints/{ref}/unlabelled/download", response_class=FileResponse)
async def predict_unlabelled(
    bench: Bench,
    checkpoint: CheckpointDep,
    asker: Scoring,
    scratch: Scratch,
    query: Annotated[UnlabelledQuery, Query()],
) -> FileResponse:
    """Returns the unlabelled test rows with their ids and predictions as CSV, or their masks as a zip."""
    if (holdout := (await run_in_threadpool(load_recipe, checkpoint.recipe)).holdout) is None:
        raise Refusal("This checkpoint was not trained here, so it has no dataset. Send a file to `predict`.")
    with bench.library.reading(holdout.dataset_id):
        folder = await run_in_threadpool(bench.library.folder, holdout.dataset_id)
        arguments = (folder, query.threshold, scratch)
        made = await asker.run(
            bench.evaluations, write_predictions, *arguments, threads=scoring_threads(bench)
        )
    return file_reply(made, "test-predictions")
