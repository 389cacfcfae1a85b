"""These routes make a checkpoint's int8 variant, and show how it compares with the original."""

from typing import Annotated, Any, Literal

from fastapi import Body
from pydantic import Field

from app.api.checkpoints import CheckpointDep
from app.api.common import Bench, Reply, router_for
from app.api.updates import ComparedMetric
from app.common.schema import Id, Strict
from app.learning.paired_scores import Verdict
from app.quantizing.runner import missing_extra
from app.store.tables import VariantRow

router = router_for("checkpoints")


class Int8Request(Strict):
    dataset_id: Id | None = Field(None, description="By default the one that the checkpoint was trained on.")
    split: Literal["validation", "test"] | None = Field(
        None, description="By default `test` if there is one, else the rows that it never learnt from."
    )


class MeasuredFile(Reply):
    size: int = Field(description="The bytes of the download.")
    rows_per_second: float = Field(description="In onnxruntime, on one of the server's cores.")


class Int8Comparison(Reply):
    original: MeasuredFile
    int8: MeasuredFile
    rows: int = Field(description="The held-out rows that both were scored on.")
    metrics: dict[str, ComparedMetric] = Field(
        description="`value` is the variant's, `against` the original's."
    )
    decided_by: list[str] = Field(description="The metric that gives the verdict, or one for each head.")
    verdict: Verdict = Field(description="On the variant's score, beside the original's.")
    agreement: float | None = Field(description="The share of answers on which the two agree.")
    warnings: list[str] = Field(description="They also say if the variant scores worse or is slower.")


class Int8Variant(Reply):
    checkpoint_id: int
    status: str = Field(description="absent, queued, running, succeeded or failed. Poll until it has ended.")
    progress: float = Field(description="From 0 to 1.")
    error: str | None = Field(description="Why it failed or, if it is absent, what to install to make it.")
    dataset_id: int | None
    split: str | None = Field(description="The rows that are scored; null for all that it never learnt from.")
    comparison: Int8Comparison | None = Field(description="Null until it has succeeded.")


def _reply(checkpoint_id: int, variant: VariantRow | None) -> dict[str, Any]:
    if variant:
        return {name: getattr(variant, name) for name in Int8Variant.model_fields}
    absent = {"checkpoint_id": checkpoint_id, "status": "absent", "progress": 0, "error": missing_extra()}
    return dict.fromkeys(Int8Variant.model_fields) | absent


@router.post("/checkpoints/{ref}/int8", response_model=Int8Variant)
def make_int8_variant(
    bench: Bench, checkpoint: CheckpointDep, request: Annotated[Int8Request | None, Body()] = None
) -> Any:
    """Makes and scores the int8 variant in the background, unless it is here or on its way."""
    asked = request or Int8Request(dataset_id=None, split=None)
    return _reply(checkpoint.id, bench.variants.submit(checkpoint, asked.dataset_id, asked.split))


@router.get("/checkpoints/{ref}/int8", response_model=Int8Variant)
def get_int8_variant(bench: Bench, checkpoint: CheckpointDep) -> Any:
    return _reply(checkpoint.id, bench.variants.current(checkpoint))


@router.delete("/checkpoints/{ref}/int8", status_code=204)
def delete_int8_variant(bench: Bench, checkpoint: CheckpointDep) -> None:
    """Deletes the int8 variant, and cancels it if it has not ended."""
    bench.variants.delete(checkpoint.id)
