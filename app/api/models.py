"""These routes manage models and their versions."""

from functools import partial
from typing import Annotated, Any

from fastapi import File, Query, UploadFile
from pydantic import Field

from app.api.checkpoints import Checkpoint
from app.api.common import (
    INTERNAL_ROUTE,
    Bench,
    Name,
    Page,
    PageQuery,
    PathId,
    Reply,
    TextFields,
    router_for,
    save_upload,
    save_uploads,
    title_of,
    upload_name,
)
from app.api.model_files import check_file_name, checked_document
from app.api.reports import Report
from app.checkpoints import files as checkpoint_files
from app.checkpoints import onnx_conversion
from app.checkpoints.converted_import import import_converted
from app.common.schema import Id, Strict, parse_json
from app.errors import Refusal
from app.jobs.spec import InitFrom, ResolvedInit
from app.limits import REQUEST
from app.models.changes import summarise
from app.pretrained.config import CONFIG_FILE
from app.pretrained.uploads import convert_uploads
from app.store.models import SavedModel
from app.store.tables import Status
from engine.document import setup
from engine.formats import is_onnx

router = router_for("models")


class NewModel(Strict):
    name: Name
    graph: dict[str, Any]


class ModelChange(Strict):
    graph: dict[str, Any]
    version: Id = Field(description="The version that was edited. If it is stale, the answer is 409.")
    name: Name | None = None


class Draft(Strict):
    graph: dict[str, Any]


class ModelFile(TextFields):
    file: list[UploadFile] = Field(
        min_length=1,
        description="The model and, for ONNX, any files that it keeps its weights in. "
        "Or the files that transformers' `save_pretrained` wrote, loose or in a zip.",
    )


class Deletion(TextFields):
    cascade: bool = Field(False, description="Also delete its sweeps, jobs and checkpoints, named ones too.")


class Model(Reply):
    id: int
    name: str
    version: int
    graph: dict[str, Any]
    job: dict[str, Any] | None = Field(
        description="If it was made from a sweep's trial, that trial's settings, as `POST /jobs` takes them."
    )
    report: Report
    created_at: str
    updated_at: str


class Version(Reply):
    version: int
    created_at: str
    summary: str = Field(description="What changed since the version that is kept before it.")
    set_aside: bool = Field(description="Whether it lost a conflict. Such a version is never thinned out.")


class SetAside(Reply):
    version: int = Field(description="The version that holds the graph.")
    model: Model


class Imported(Reply):
    model: Model
    checkpoint: Checkpoint | None


class ModelBrief(Reply):
    id: int
    name: str
    layers: int
    updated_at: str
    job_id: int | None = Field(description="Its latest job, if it has one.")
    job_status: Status | None


@router.get("/model-briefs", response_model=Page[ModelBrief], openapi_extra=INTERNAL_ROUTE)
def list_model_briefs(bench: Bench, paging: PageQuery) -> Any:
    return paging.paginate(bench.store.models.briefs())


def model_reply(model: SavedModel) -> Model:
    return Model(**vars(model), report=Report.model_validate(setup(model.graph).report.to_json()))


@router.post("/models", status_code=201)
def create_model(bench: Bench, model: NewModel) -> Model:
    """Creates a model. A faulty draft is saved too, and its report says what is wrong."""
    return model_reply(bench.store.models.create(model.name, model.graph))


@router.get("/models")
def list_models(bench: Bench, paging: PageQuery) -> Page[Model]:
    found = bench.store.models.page(paging.limit, paging.offset)
    return Page[Model](items=[model_reply(model) for model in found.items], total=found.total)


@router.post("/models/import", status_code=201, response_model=Imported)
def import_model(bench: Bench, form: Annotated[ModelFile, File()]) -> Any:
    """Imports a `.json` document, or a model with its checkpoint from safetensors, ONNX or transformers."""
    if _are_from_transformers(form.file):
        return _import_transformer(bench, form.file)
    file, others = _model_among(form.file)
    if _has_suffix(file, ".json"):
        model = bench.store.models.create(title_of(file), _document(file))
        return {"model": model_reply(model), "checkpoint": None}
    with bench.scratch_folder() as folder:
        path = save_upload(file, folder / "model")
        if _has_suffix(file, ".onnx") or is_onnx(path):
            companions = dict(save_uploads(others, folder))
            convert = partial(onnx_conversion.convert, path, companions, title_of(file))
            uploaded = (path, *companions.values())
            model, checkpoint = import_converted(bench.store, bench.conversions, convert, uploaded, folder)
        else:
            model, checkpoint = checkpoint_files.import_model(bench.store, path)
    return {"model": model_reply(model), "checkpoint": checkpoint}


@router.get("/models/{model_id}")
def get_model(bench: Bench, model_id: PathId) -> Model:
    return model_reply(bench.store.models.get(model_id))


@router.put("/models/{model_id}")
def replace_model(bench: Bench, model_id: PathId, change: ModelChange) -> Model:
    return model_reply(bench.store.models.replace(model_id, change.graph, change.version, change.name))


@router.delete("/models/{model_id}", status_code=204)
def delete_model(bench: Bench, model_id: PathId, query: Annotated[Deletion, Query()]) -> None:
    """Deletes a model with no jobs, checkpoints or evaluations or, with `cascade`, no active job."""
    if query.cascade:
        bench.store.jobs.delete_with_model(model_id)
        bench.evaluator.sweep()
    else:
        bench.store.models.delete(model_id)


@router.get("/models/{model_id}/versions")
def list_versions(bench: Bench, model_id: PathId, paging: PageQuery) -> Page[Version]:
    """Lists a model's versions, the newest first. Old unused ones are dropped, so numbers may be missing."""
    found = bench.store.models.versions(model_id, paging.limit + 1, paging.offset)
    earlier = [*(row.graph for row in found.items[1:]), None]
    items = [
        Version(
            version=row.version,
            created_at=row.created_at,
            summary=summarise(before, row.graph),
            set_aside=row.set_aside,
        )
        for row, before in zip(found.items[: paging.limit], earlier, strict=False)
    ]
    return Page[Version](items=items, total=found.total)


@router.post("/models/{model_id}/versions")
def set_aside(bench: Bench, model_id: PathId, draft: Draft) -> SetAside:
    """Keeps a graph in the history for good, and leaves the model's own graph as it is."""
    version, model = bench.store.models.set_aside(model_id, draft.graph)
    return SetAside(version=version, model=model_reply(model))


@router.get("/models/{model_id}/versions/{version}")
def get_version(bench: Bench, model_id: PathId, version: PathId) -> Model:
    return model_reply(bench.store.models.get(model_id, version))


class StartChoice(Strict):
    init_from: InitFrom | None = Field(description="Null chooses fresh weights.")


class ModelStart(Reply):
    init_from: ResolvedInit | None = Field(description="As a job takes it. The checkpoint may be deleted.")
    has_checkpoints: bool = Field(description="Whether the model has weights of its own.")


@router.get("/models/{model_id}/start", response_model=ModelStart)
def get_start(bench: Bench, model_id: PathId) -> Any:
    """Returns the chosen weights, else those that the latest job started from, else the model's own."""
    return bench.store.starts.get(model_id)


@router.put("/models/{model_id}/start", response_model=ModelStart)
def choose_start(bench: Bench, model_id: PathId, choice: StartChoice) -> Any:
    """Chooses the weights that the page's job form offers. A job still names its own `init_from`."""
    init_from = None
    if asked := choice.init_from:
        init_from = {"checkpoint": bench.store.checkpoints.id_of(asked.checkpoint), "strict": asked.strict}
    return bench.store.starts.choose(model_id, init_from)


def _has_suffix(file: UploadFile, suffix: str) -> bool:
    return upload_name(file).lower().endswith(suffix)


def _are_from_transformers(files: list[UploadFile]) -> bool:
    if len(files) == 1:
        return _has_suffix(files[0], ".zip")
    has_weights = any(_has_suffix(file, ".safetensors") for file in files)
    is_onnx_model = not has_weights and any(_has_suffix(file, ".onnx") for file in files)
    return CONFIG_FILE in map(upload_name, files) and not is_onnx_model


def _import_transformer(bench: Bench, files: list[UploadFile]) -> Any:
    with bench.scratch_folder() as folder:
        uploads = save_uploads(files, folder)
        convert = partial(convert_uploads, uploads, title_of(files[0]) if len(files) == 1 else None)
        uploaded = (each.path for each in uploads)
        model, checkpoint = import_converted(bench.store, bench.conversions, convert, uploaded, folder)
    return {"model": model_reply(model), "checkpoint": checkpoint}


def _model_among(files: list[UploadFile]) -> tuple[UploadFile, list[UploadFile]]:
    for file in files:
        check_file_name(upload_name(file))
    models = [file for file in files if len(files) == 1 or _has_suffix(file, ".onnx")]
    if len(models) != 1:
        raise Refusal(
            "Import one model at a time. Only an .onnx file may come with others, which hold its weights. "
            f"The files of a model from transformers need their `{CONFIG_FILE}`."
        )
    if _has_suffix(models[0], ".onnx.data") or _has_suffix(models[0], ".onnx_data"):
        raise Refusal(
            "This file holds only the weights of an ONNX model. Import it together with its .onnx file."
        )
    return models[0], [file for file in files if file is not models[0]]


def _document(file: UploadFile) -> dict[str, Any]:
    if (file.size or 0) > REQUEST.maximum:
        raise Refusal(REQUEST.passed("This model document is"))
    try:
        graph = parse_json(file.file.read().decode("utf-8-sig").encode())
    except ValueError as error:
        raise Refusal(f"This file is not valid JSON: {error}.") from error
    return checked_document(graph)
