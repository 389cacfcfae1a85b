"""These routes manage evaluations, which run in the background and are kept."""

from typing import Annotated, Any

from fastapi import Query
from fastapi.responses import StreamingResponse
from pydantic import ConfigDict, Field

from app.api.common import Bench, Page, Paging, PathId, Reply, attachment, router_for
from app.api.explanations import EvaluateRequest
from app.api.jobs import Baseline, Intervals
from app.api.results import AtThreshold
from app.common.schema import Id
from app.evaluations.csv_export import export
from app.inference.held_out import EvaluationOptions
from app.learning.uncertainty import unpacked
from app.store.tables import EvaluationRow, Status

router = router_for("evaluations")


class EvaluationRequest(EvaluateRequest):
    checkpoint_id: Id


class EvaluationQuery(Paging):
    checkpoint_id: Id | None = None
    dataset_id: Id | None = None
    model_id: Id | None = None
    job_id: Id | None = None
    status: Status | None = None


class EvaluatedHead(Reply):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    output: str
    task: str
    columns: list[str] = Field(description="What it predicts. An array of numbers has one for each value.")
    inputs: list[str] | None = Field(None, description="The columns that the model reads, where known.")
    positive: str | None = Field(None, description="Of two classes, the one that `threshold` is about.")
    threshold: float | None = Field(None, description="Null if `classes` and `rows` take none.")
    horizon: int | None = None
    time: str | None = Field(None, description="A forecast's time column, if it has one.")
    has_pictures: bool = Field(False, description="Whether `pictures` draws its answers.")
    colours: list[str] | None = Field(None, description="Of a mask's classes in `pictures`.")


class StoredEvaluation(Reply):
    id: int
    status: str = Field(description="queued, running, succeeded or failed. Poll until it has ended.")
    progress: float = Field(description="From 0 to 1.")
    error: str | None
    checkpoint_id: int | None = Field(description="Null once the checkpoint is gone. The results stay.")
    checkpoint_name: str | None
    model_id: int
    model_name: str
    job_id: int | None
    epoch: int | None
    dataset_id: int
    dataset_name: str
    split: str | None = Field(description="The rows that are scored; null for all rows.")
    batch_size: int | None
    threshold: float | None
    rows: int
    heads: list[EvaluatedHead]
    metrics: dict[str, float] | None = Field(description="Null until it has succeeded.")
    intervals: Intervals
    baseline: Baseline | None
    warnings: list[str]
    created_at: str


def _replies(bench: Bench, rows: list[EvaluationRow]) -> list[dict[str, Any]]:
    replies = []
    for row, names in zip(rows, bench.store.evaluations.contexts(rows), strict=True):
        metrics, intervals, _ = unpacked(row.metrics or {})
        stored = {key: getattr(row, key) for key in StoredEvaluation.model_fields if hasattr(row, key)}
        replies.append(stored | names | {"metrics": metrics or None, "intervals": intervals})
    return replies


def _reply(bench: Bench, row: EvaluationRow) -> dict[str, Any]:
    return _replies(bench, [row])[0]


@router.post("/evaluations", status_code=201, response_model=StoredEvaluation)
def create_evaluation(bench: Bench, request: EvaluationRequest) -> Any:
    """Scores rows that the checkpoint never learnt from, unless `split` is `train`. With none, it refuses."""
    asked = EvaluationOptions(**request.model_dump(exclude={"checkpoint_id"}))
    with bench.library.reading(request.dataset_id):
        return _reply(bench, bench.evaluator.submit(request.checkpoint_id, asked))


@router.get("/evaluations", response_model=Page[StoredEvaluation])
def list_evaluations(bench: Bench, query: Annotated[EvaluationQuery, Query()]) -> Any:
    found = bench.store.evaluations.page(query.filters(), query.limit, query.offset)
    return {"items": _replies(bench, found.items), "total": found.total}


@router.get("/evaluations/{evaluation_id}", response_model=StoredEvaluation)
def get_evaluation(bench: Bench, evaluation_id: PathId) -> Any:
    return _reply(bench, bench.store.evaluations.get(evaluation_id))


@router.delete("/evaluations/{evaluation_id}", status_code=204)
def delete_evaluation(bench: Bench, evaluation_id: PathId) -> None:
    """Deletes an evaluation, and cancels it if it has not ended."""
    bench.evaluator.delete(evaluation_id)


@router.get(
    "/evaluations/{evaluation_id}/download",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
def download_evaluation(
    bench: Bench, evaluation_id: PathId, query: Annotated[AtThreshold, Query()]
) -> StreamingResponse:
    """Returns the rows and predictions as CSV. Text that a spreadsheet would run gets an apostrophe."""
    # Once the stream has begun, it is too late to refuse.
    rows = len(bench.evaluator.results(evaluation_id).head(query.output, query.threshold).samples)
    chunks = export(bench.evaluator.result_files(evaluation_id), rows, query.output, query.threshold)
    name = f"evaluation-{evaluation_id}{'' if query.threshold is None else f'-at-{query.threshold}'}.csv"
    return StreamingResponse(chunks, media_type="text/csv; charset=utf-8", headers=attachment(name))
