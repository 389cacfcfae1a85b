"""These routes list, name, upload and download checkpoints."""

import re
from typing import Annotated, Any, Literal

from fastapi import Depends, File, Query, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import AfterValidator, Field, model_validator
from starlette.background import BackgroundTask

from app.api.common import (
    INTERNAL_ROUTE,
    MAX_NAME_LENGTH,
    Bench,
    Name,
    Page,
    Paging,
    Reply,
    TextFields,
    attachment,
    router_for,
    save_upload,
)
from app.api.jobs import Intervals, ValidationRows
from app.api.reports import InitReport, Parameter
from app.checkpoints.files import Download, checked_download, download, upload
from app.checkpoints.tensor_stats import MAX_FILTERS, summarize
from app.checkpoints.thresholds import keep_threshold, recipe_in_use
from app.common.schema import Id, Strict
from app.data.spelling import clean
from app.errors import NotFound
from app.exporting.downloads import raw_onnx_suffix
from app.learning.uncertainty import unpacked
from app.pretrained.family_download import family_download
from app.store.chunks import Lease
from app.store.tables import CheckpointRow
from engine.errors import suggest
from engine.formats import StreamedTensor, write_npy

router = router_for("checkpoints")

_MAX_STEM_LENGTH = 50  # characters, of up to four bytes, where a file's name has room for 255
_BINARY = "application/octet-stream"
_A_FILE: dict[int | str, dict[str, Any]] = {
    200: {"content": {_BINARY: {"schema": {"type": "string", "format": "binary"}}}}
}


def _usable_as_ref(name: str) -> str:
    if name.isdigit():
        raise ValueError("a checkpoint's name cannot be all digits, as that is how ids look.")
    if "/" in name or name in (".", ".."):
        raise ValueError(
            "a checkpoint's name is part of its address, so it cannot hold `/` or be `.` or `..`."
        )
    return name


def _find(bench: Bench, ref: str) -> CheckpointRow:
    return bench.store.checkpoints.get(clean(ref))


CheckpointName = Annotated[Name, AfterValidator(_usable_as_ref)]
CheckpointDep = Annotated[CheckpointRow, Depends(_find)]


class CheckpointQuery(Paging):
    job_id: Id | None = None
    model_id: Id | None = None
    search: str | None = Field(
        None, max_length=MAX_NAME_LENGTH, description="Part of its name or its model's."
    )
    named: bool | None = Field(None, description="Only those with a name, or only those without.")
    unnamed_trials: bool = Field(True, description="If false, a sweep's trials show only their named ones.")


class ParameterQuery(Paging):
    limit: int = Field(100_000, ge=0, le=100_000)


class CheckpointFile(TextFields):
    file: UploadFile = Field(description="A safetensors or npz file whose tensors have the model's names.")
    model_id: Id
    name: CheckpointName | None = None
    move: bool = False
    strict: bool = Field(True, description="If false, missing and misshapen tensors start afresh.")


class Naming(Strict):
    name: CheckpointName | None = Field(description="Null clears the name.")
    move: bool = Field(False, description="Take the name over from the checkpoint that has it.")


class ThresholdChoice(Strict):
    threshold: float | None = Field(gt=0, lt=1, description="Null goes back to the one from training.")


class DownloadQuery(TextFields):
    format: Literal[
        "safetensors", "npz", "onnx", "onnx-raw", "onnx-int8", "web-demo", "pytorch", "transformers"
    ] = Field(
        "safetensors",
        description="`onnx-raw` is an ONNX file that takes raw input and gives predictions. "
        "`onnx-int8` is its int8 variant, once that is scored. "
        "`web-demo` is a zip with a static page that runs the model in a browser. "
        "`pytorch` is a zip of `model.py`, `model.safetensors` and `predict.py`. "
        "`transformers` is a zip for `from_pretrained`, of a model that came from such files.",
    )


class Checkpoint(Reply):
    id: int
    name: str | None
    names: list[str] = Field(description="Each name that it has or had. With any, it is never pruned.")
    threshold: float | None = Field(
        description="The one that was chosen for it, if any. `metrics` stay as training measured them."
    )
    model_id: int
    model_version: int
    job_id: int | None
    epoch: int | None = Field(description="The epochs finished; null for uploaded weights.")
    step: int | None
    metrics: dict[str, float]
    intervals: Intervals
    validation_rows: ValidationRows
    members: int = Field(description="Of an ensemble, whose `val_` metrics are out-of-fold; otherwise 1.")
    size: int = Field(description="The bytes of its parameters and persistents.")
    init_report: InitReport | None = Field(description="Of weights that were uploaded to a model.")
    created_at: str

    @model_validator(mode="before")
    @classmethod
    def _unpack_scores(cls, row: Any) -> Any:
        if not isinstance(row, CheckpointRow):
            return row
        stored = {name: getattr(row, name) for name in cls.model_fields if hasattr(row, name)}
        return stored | unpacked(row.metrics)._asdict()


class Spread(Reply):
    min: float
    max: float
    mean: float
    std: float
    edges: list[float] = Field(description="Of the histogram's bins.")
    counts: list[int]


class TensorSummary(Reply):
    zeros: int
    not_finite: int
    spread: Spread | None = Field(description="Of the finite values; null if there are none.")
    filters: list[list[list[list[float]]]] | None = Field(
        description=f"The first {MAX_FILTERS} filters of a 2-D convolution that reads up to four channels."
    )


@router.post("/checkpoints", status_code=201, response_model=Checkpoint)
def upload_checkpoint(bench: Bench, form: Annotated[CheckpointFile, File()]) -> Any:
    model = bench.store.models.get(form.model_id)
    with bench.scratch_folder() as folder:
        path = save_upload(form.file, folder / "weights")
        return upload(bench.store, path, model, form.name, form.move, strict=form.strict)


@router.get("/checkpoints", response_model=Page[Checkpoint])
def list_checkpoints(bench: Bench, query: Annotated[CheckpointQuery, Query()]) -> Any:
    owners = query.model_dump(include={"job_id", "model_id"}, exclude_none=True)
    search = clean(query.search or "")
    return bench.store.checkpoints.page(
        owners,
        query.limit,
        query.offset,
        search=search,
        named=query.named,
        unnamed_trials=query.unnamed_trials,
    )


@router.get("/checkpoints/{ref}", response_model=Checkpoint)
def get_checkpoint(checkpoint: CheckpointDep) -> Any:
    """Returns a checkpoint. In every route, `ref` is a checkpoint's id or its name."""
    return checkpoint


@router.patch("/checkpoints/{ref}", response_model=Checkpoint)
def name_checkpoint(bench: Bench, checkpoint: CheckpointDep, naming: Naming) -> Any:
    """Names a checkpoint, which is then never pruned. A taken name gives 409."""
    return bench.store.checkpoints.rename(checkpoint.id, naming.name, naming.move)


@router.put("/checkpoints/{ref}/threshold", response_model=Checkpoint)
def set_threshold(bench: Bench, checkpoint: CheckpointDep, choice: ThresholdChoice) -> Any:
    """Keeps a threshold for all of the checkpoint's later predictions, evaluations and downloads."""
    return keep_threshold(bench.store, checkpoint, choice.threshold)


@router.delete("/checkpoints/{ref}", status_code=204)
def delete_checkpoint(bench: Bench, checkpoint: CheckpointDep) -> None:
    """Deletes a checkpoint, unless an unfinished job needs it."""
    bench.store.checkpoints.delete(checkpoint.id)


@router.get("/checkpoints/{ref}/parameters", response_model=Page[Parameter])
def list_parameters(
    bench: Bench, checkpoint: CheckpointDep, query: Annotated[ParameterQuery, Query()]
) -> Any:
    return query.paginate(bench.store.checkpoints.weights(checkpoint.id))


@router.get("/checkpoints/{ref}/parameters/{name:path}", response_class=StreamingResponse, responses=_A_FILE)
def download_parameter(bench: Bench, checkpoint: CheckpointDep, name: str) -> StreamingResponse:
    """Returns one tensor as an `.npy` file."""
    lease = bench.store.checkpoints.open(checkpoint.id)
    tensor = checked_download(lease, lambda: write_npy(_tensor(lease, checkpoint, name)))
    return _file(tensor, f"{name}.npy")


@router.get(
    "/checkpoints/{ref}/summaries/{name:path}", response_model=TensorSummary, openapi_extra=INTERNAL_ROUTE
)
def summarize_parameter(bench: Bench, checkpoint: CheckpointDep, name: str) -> Any:
    """Returns one tensor's statistics and histogram."""
    with bench.store.checkpoints.open(checkpoint.id) as lease:
        return summarize(lambda: _tensor(lease, checkpoint, name))


@router.get("/checkpoints/{ref}/download", response_class=StreamingResponse, responses=_A_FILE)
def download_checkpoint(
    bench: Bench, checkpoint: CheckpointDep, query: Annotated[DownloadQuery, Query()]
) -> StreamingResponse:
    stem = checkpoint.name or _unnamed_stem(bench.store.models.get(checkpoint.model_id).name, checkpoint.id)
    if query.format == "transformers":
        return _file(family_download(bench.store, checkpoint), f"{stem}-transformers.zip")
    ending = {"pytorch": ".zip", "web-demo": "-web-demo.zip"}.get(query.format, f".{query.format}")
    if query.format in ("onnx-raw", "onnx-int8"):
        ending = f"{query.format.removeprefix('onnx')}.{raw_onnx_suffix(recipe_in_use(checkpoint))}"
    if query.format == "onnx-int8":
        return _file(bench.variants.file(checkpoint), stem + ending)
    return _file(download(bench.store, checkpoint, query.format), stem + ending)


def _unnamed_stem(model_name: str, checkpoint_id: int) -> str:
    """Returns a file name without spaces or punctuation, which `curl -J` could not read from the header."""
    return "-".join([*re.findall(r"\w+", model_name[:_MAX_STEM_LENGTH]), f"checkpoint-{checkpoint_id}"])


def _tensor(lease: Lease, checkpoint: CheckpointRow, name: str) -> StreamedTensor:
    tensors = {tensor.name: tensor for tensor in lease.streams()}
    if name not in tensors:
        with lease:
            raise NotFound(f"Checkpoint {checkpoint.id} has no tensor `{name}`. {suggest(name, tensors)}")
    return tensors[name]


def _file(file: Download, name: str) -> StreamingResponse:
    headers = attachment(name) | {"Content-Length": str(file.size)}
    # A reply that the client leaves would otherwise hold on to its chunks until it is collected.
    ending = BackgroundTask(file.chunks.close)
    return StreamingResponse(file.chunks, media_type=_BINARY, headers=headers, background=ending)
