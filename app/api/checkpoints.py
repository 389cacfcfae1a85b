"""Checkpoints: listing, naming, uploading and downloading them."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from fastapi import Depends, File, Query, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import AfterValidator, Field, field_validator

from app.api.common import (
    Bench,
    Fields,
    Name,
    Page,
    Paging,
    Reply,
    attachment,
    router_for,
    save_upload,
)
from app.api.reports import Parameter
from app.checkpoints import exchange
from app.data.spelling import clean
from app.errors import NotFound
from app.schema import Id, Strict
from app.store.tables import CheckpointRow
from engine.errors import suggest
from engine.formats import write_npy

router = router_for("checkpoints")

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
Found = Annotated[CheckpointRow, Depends(_find)]


class CheckpointQuery(Paging):
    job_id: Id | None = None
    model_id: Id | None = None


class ParameterQuery(Paging):
    limit: int = Field(100_000, ge=0, le=100_000)


class CheckpointFile(Fields):
    file: UploadFile = Field(description="A safetensors or npz file with exactly the model's tensors.")
    model_id: Id
    name: CheckpointName | None = None
    move: bool = False


class Naming(Strict):
    name: CheckpointName | None = Field(description="Null clears the name.")
    move: bool = Field(False, description="Take the name over from the checkpoint that has it.")


class DownloadQuery(Fields):
    format: Literal["safetensors", "npz"] = "safetensors"

    @field_validator("format", mode="before")
    @classmethod
    def _refuse_planned(cls, given: Any) -> Any:
        if given in ("onnx", "pytorch"):
            raise ValueError(
                f"`{given}` is not supported yet. Use `safetensors`, which PyTorch loads, or `npz`."
            )
        return given


class Checkpoint(Reply):
    id: int
    name: str | None
    model_id: int
    model_version: int
    job_id: int | None
    epoch: int | None = Field(description="The epochs finished; null for uploaded weights.")
    step: int | None
    metrics: dict[str, float]
    size: int = Field(description="The bytes of its parameters and persistents.")
    created_at: str


@router.post("/checkpoints", status_code=201, response_model=Checkpoint)
def upload_checkpoint(bench: Bench, form: Annotated[CheckpointFile, File()]) -> Any:
    model = bench.store.models.get(form.model_id)
    with bench.scratch_folder() as folder:
        path = save_upload(form.file, folder / "weights")
        return exchange.upload(bench.store, path, model, form.name, form.move)


@router.get("/checkpoints", response_model=Page[Checkpoint])
def list_checkpoints(bench: Bench, query: Annotated[CheckpointQuery, Query()]) -> Any:
    return bench.store.checkpoints.page(query.filters(), query.limit, query.offset)


@router.get("/checkpoints/{ref}", response_model=Checkpoint)
def get_checkpoint(checkpoint: Found) -> Any:
    """`ref` is an id or a name, here and below."""
    return checkpoint


@router.patch("/checkpoints/{ref}", response_model=Checkpoint)
def name_checkpoint(bench: Bench, checkpoint: Found, naming: Naming) -> Any:
    """A named checkpoint is never pruned. A taken name gives 409."""
    return bench.store.checkpoints.rename(checkpoint.id, naming.name, naming.move)


@router.delete("/checkpoints/{ref}", status_code=204)
def delete_checkpoint(bench: Bench, checkpoint: Found) -> None:
    """Refused while an unfinished job needs the checkpoint."""
    bench.store.checkpoints.delete(checkpoint.id)


@router.get("/checkpoints/{ref}/parameters", response_model=Page[Parameter])
def list_parameters(bench: Bench, checkpoint: Found, query: Annotated[ParameterQuery, Query()]) -> Any:
    return query.cut(bench.store.checkpoints.weights(checkpoint.id))


@router.get("/checkpoints/{ref}/parameters/{name:path}", response_class=StreamingResponse, responses=_A_FILE)
def download_parameter(bench: Bench, checkpoint: Found, name: str) -> StreamingResponse:
    """One tensor as an `.npy` file."""
    lease = bench.store.checkpoints.open(checkpoint.id)
    tensors = {tensor.name: tensor for tensor in lease.streams()}
    if name not in tensors:
        with lease:
            raise NotFound(f"Checkpoint {checkpoint.id} has no tensor `{name}`. {suggest(name, tensors)}")
    return _file(exchange.holding(lease, write_npy(tensors[name])), f"{name}.npy")


@router.get("/checkpoints/{ref}/download", response_class=StreamingResponse, responses=_A_FILE)
def download_checkpoint(
    bench: Bench, checkpoint: Found, query: Annotated[DownloadQuery, Query()]
) -> StreamingResponse:
    stem = checkpoint.name or f"checkpoint-{checkpoint.id}"
    return _file(exchange.download(bench.store, checkpoint, query.format), f"{stem}.{query.format}")


def _file(pieces: Iterator[bytes], name: str) -> StreamingResponse:
    return StreamingResponse(pieces, media_type=_BINARY, headers=attachment(name))
