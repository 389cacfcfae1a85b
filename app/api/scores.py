"""This route scores a checkpoint on a dataset, in one request."""

from typing import Any, Literal

from pydantic import Field

from app.api.common import Bench, Reply, router_for
from app.api.jobs import Baseline, Intervals
from app.api.predictions import Threshold
from app.api.scoring import Scoring, Scratch, dataset_to_score, scoring_threads
from app.common.schema import Id, Strict
from app.evaluations.evaluate import evaluate as evaluate_model
from app.inference.held_out import EvaluationOptions
from app.jobs.spec import MAX_BATCH_SIZE
from app.learning.uncertainty import unpacked

router = router_for("checkpoints")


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
