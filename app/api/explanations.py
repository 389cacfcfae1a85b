"""These routes score a checkpoint in one request, and explain its predictions."""

from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, Literal

from fastapi import Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from app.api.common import Bench, Reply, router_for
from app.api.jobs import Baseline, Intervals
from app.api.scoring import Scoring, Scratch, dataset_to_score, scoring_threads
from app.common.schema import Id, Strict, Threshold
from app.errors import NotFound
from app.evaluations.evaluate import evaluate as evaluate_model
from app.inference.explaining import importance, sample
from app.inference.held_out import EvaluationOptions
from app.jobs.spec import MAX_BATCH_SIZE
from app.learning.recipe_codec import load_recipe
from app.learning.uncertainty import unpacked
from app.workbench import Workbench

router = router_for("checkpoints")


class HeatMap(Reply):
    column: str
    picture: str = Field(description="A PNG in base64, resized and cropped as the model saw it.")
    layer: str
    layers: list[str] = Field(description="Those that `layer` can name, in the order that they run.")
    heat: list[list[float]] = Field(description="Rows from 0 to 1, at the layer's size, over all the image.")


class Word(Reply):
    text: str
    after: str = Field(description="The space between it and the next word.")
    attribution: float | None = Field(description="How far the score falls without it. Null if it is unread.")


class TextAttributions(Reply):
    column: str
    words: list[Word]


class ColumnAttribution(Reply):
    column: str
    attribution: float = Field(description="How far the score falls, on average, with other rows' values.")


class Explanation(Reply):
    checkpoint_id: int
    prediction: dict[str, Any]
    output: str
    label: str | None = Field(description="What is explained. Null for a mask.")
    labels: list[str] = Field(description="Those that `label` can name.")
    pictures: list[HeatMap]
    texts: list[TextAttributions]
    columns: list[ColumnAttribution] = Field(description="The largest first, whatever their sign.")
    activations: dict[str, Any] = Field(description="For `layers`: the sample's values by path.")
    warnings: list[str] = Field(description="What could not be explained, and why.")


class Harm(Reply):
    mean: float
    std: float


class ColumnImportance(Reply):
    column: str
    importance: dict[str, Harm] = Field(description="How much worse each metric gets, over the repeats.")


class Importance(Reply):
    checkpoint_id: int
    split: str | None
    rows: int = Field(description="Those that were drawn from `total_rows`.")
    total_rows: int
    repeats: int
    metrics: dict[str, float] = Field(description="On these rows, with nothing shuffled.")
    columns: list[ColumnImportance] = Field(description="By their harm to the loss, the greatest first.")
    warnings: list[str]


@router.post("/checkpoints/{ref}/explain", response_model=Explanation)
async def explain(bench: Bench, asker: Scoring, request: sample.ExplainRequest) -> Response:
    """Explains one prediction, with Grad-CAM for images and attributions for words and columns."""
    dataset_id, folder = await run_in_threadpool(_dataset, bench, asker.checkpoint_id, request.dataset_id)
    with nullcontext() if dataset_id is None else bench.library.reading(dataset_id):
        return await asker.reply(bench.explanations, sample.explain, request, folder, threads=1)


@router.post("/checkpoints/{ref}/importance", response_model=Importance)
async def measure_importance(
    bench: Bench, asker: Scoring, scratch: Scratch, request: importance.ImportanceRequest
) -> Any:
    """Measures the permutation importance of each column that the model reads."""
    async with dataset_to_score(bench, asker, request.dataset_id) as (folder, copies):
        work = (importance.importance, request, copies, folder, scratch)
        result = await asker.run(bench.evaluations, *work, threads=scoring_threads(bench))
    return {"checkpoint_id": asker.checkpoint_id, **result}


def _dataset(bench: Workbench, checkpoint_id: int, dataset_id: int | None) -> tuple[int | None, Path | None]:
    """Returns the id and folder of the dataset that is named, or else of training's if it is still here."""
    if dataset_id is not None:
        return dataset_id, bench.library.folder(dataset_id)
    if holdout := load_recipe(bench.store.checkpoints.get(checkpoint_id).recipe).holdout:
        with suppress(NotFound):  # Images and words need no other rows, and columns say what they lack.
            return holdout.dataset_id, bench.library.folder(holdout.dataset_id)
    return None, None


class EvaluateRequest(Strict):
    dataset_id: Id
    split: Literal["train", "validation", "test"] | None = Field(
        None,
        description="By default `test` if there is one, else the rows that it never learnt from.",
    )
    batch_size: int | None = Field(
        None, ge=1, le=MAX_BATCH_SIZE, description="256, or less for large images."
    )
    threshold: Threshold = None


class Evaluation(Reply):
    checkpoint_id: int
    split: str | None = Field(description="The rows that were scored; null for all rows.")
    rows: int
    metrics: dict[str, float]
    intervals: Intervals
    baseline: Baseline
    warnings: list[str]


@router.post("/checkpoints/{ref}/evaluate", response_model=Evaluation)
async def evaluate(bench: Bench, asker: Scoring, scratch: Scratch, request: EvaluateRequest) -> Any:
    """Scores rows that the checkpoint never learnt from, unless `split` is `train`. With none, it refuses."""
    async with dataset_to_score(bench, asker, request.dataset_id) as (folder, copies):
        asked = EvaluationOptions(**request.model_dump(), copies=copies)
        result = await asker.run(
            bench.evaluations, evaluate_model, asked, folder, scratch, threads=scoring_threads(bench)
        )
    metrics, intervals, _ = unpacked(result["metrics"])
    return {"checkpoint_id": asker.checkpoint_id, **result, "metrics": metrics, "intervals": intervals}
