"""Running a checkpoint: prediction and evaluation."""

from typing import Any, Literal, Self

from fastapi import Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field, model_validator

from app.api.checkpoints import Found
from app.api.common import Bench, Reply, router_for
from app.checkpoints import scoring
from app.jobs.metrics import BATCH_SIZE
from app.jobs.spec import LARGEST_BATCH
from app.schema import Id, Strict

router = router_for("checkpoints")


class PredictRequest(Strict):
    """Either `rows` or `tensors`."""

    planned_keys = frozenset({"threshold"})

    rows: list[dict[str, Any]] | None = Field(None, min_length=1, description="As raw as the training data.")
    tensors: dict[str, Any] | None = Field(None, description="A batch by Input name; not preprocessed.")
    layers: list[str] = Field([], description="Paths of layers whose activations to return too.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.rows is None) == (self.tensors is None):
            raise ValueError("Send either `rows` or `tensors`.")
        return self


class Prediction(Reply):
    """`label` and `probabilities` for classification; `value` for regression."""

    label: str | None = None
    probabilities: dict[str, float] | None = None
    value: float | list[float] | None = None


class Predictions(Reply):
    checkpoint_id: int
    predictions: list[Prediction] | None = Field(None, description="For `rows`, in their order.")
    outputs: dict[str, Any] | None = Field(None, description="For `tensors`: a batch by output name.")
    activations: dict[str, Any] | None = Field(None, description="For `layers`: a batch by path.")
    warnings: list[str]


class EvaluateRequest(Strict):
    planned_keys = frozenset({"threshold"})

    dataset_id: Id
    split: Literal["train", "validation", "test"] | None = Field(
        None, description="By default `test` if there is one, else all rows."
    )
    batch_size: int = Field(BATCH_SIZE, ge=1, le=LARGEST_BATCH)


class Evaluation(Reply):
    checkpoint_id: int
    split: str | None
    rows: int
    metrics: dict[str, float]
    warnings: list[str]


async def _refuse_files(request: Request) -> None:
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(
            415, "Predicting from a `file` is not supported yet. Send JSON `rows` or `tensors`."
        )


@router.post(
    "/checkpoints/{ref}/predict",
    response_model=Predictions,
    response_model_exclude_none=True,
    dependencies=[Depends(_refuse_files)],
)
async def predict(bench: Bench, checkpoint: Found, request: PredictRequest) -> Any:
    task = scoring.predict_rows if request.rows else scoring.predict_tensors
    result = await bench.predictions.run(
        task, checkpoint, request.rows or request.tensors, request.layers, threads=1
    )
    return {"checkpoint_id": checkpoint.id, **result}


@router.post("/checkpoints/{ref}/evaluate", response_model=Evaluation)
async def evaluate(bench: Bench, checkpoint: Found, request: EvaluateRequest) -> Any:
    """On the dataset of the checkpoint's job, `train` and `validation` are the rows that the job used."""
    folder = await run_in_threadpool(bench.library.folder, request.dataset_id)
    arguments = (request.dataset_id, folder, request.split, request.batch_size)
    threads = 1 if bench.supervisor.busy else None
    result = await bench.evaluations.run(scoring.evaluate, checkpoint, *arguments, threads=threads)
    return {"checkpoint_id": checkpoint.id, **result}
