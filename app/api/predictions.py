"""These routes predict with a checkpoint."""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote

from fastapi import APIRouter, File, Query, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from pydantic import Field, model_validator

from app.api.bodies import MultipartRoute
from app.api.checkpoints import CheckpointDep
from app.api.common import (
    INTERNAL_ROUTE,
    Bench,
    Reply,
    TextFields,
    attachment,
    router_for,
    save_uploads,
    title_of,
)
from app.api.scoring import Scoring, Scratch, scoring_threads
from app.checkpoints.thresholds import recipe_in_use
from app.common.schema import Strict, Threshold
from app.data.classes import class_type
from app.data.dataset import ValueType
from app.data.readers.options import ImportOptions
from app.errors import Refusal
from app.exporting.downloads import raw_onnx_suffix
from app.exporting.web_demo import demo_refusal
from app.inference import files, scoring
from app.inference.history import latest_rows
from app.inference.predicting import Model
from app.inference.scorer import Scorer
from app.inference.spectrogram import draw_sound
from app.inference.uploads import Files
from app.learning.recipe import Recipe
from app.learning.recipe_codec import load_recipe
from app.workbench import Workbench

_PREDICT = "/checkpoints/{ref}/predict"
# Files this small are as quick as rows are, so they need not wait behind an evaluation.
_MAX_QUICK_BYTES = 1 << 20
# A file's bytes times the weights'. A transformer takes about a second of one core for so much text.
_MAX_QUICK_WORK = 4 * 10**12
# Some proxies allow 4 kB for all of a reply's headers.
_MAX_HEADER_BYTES = 3000
_MAX_WARNING_LENGTH = 240
# Each chunk of a file waits for a thread to read it.
_CHUNK_BYTES = 1 << 20
# A client that gives up on a cold checkpoint will ask again, and should then find it compiled.
COMPILING_SECONDS = 60


router = router_for("checkpoints")


class RowsOrTensors(Strict):
    rows: list[dict[str, Any]] | None = Field(None, min_length=1, description="As raw as the training data.")
    tensors: dict[str, Any] | None = Field(None, description="A batch by Input name; not preprocessed.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.rows is None) == (self.tensors is None):
            raise ValueError("Send either `rows` or `tensors`.")
        return self


class PredictRequest(RowsOrTensors):
    """A request to predict gives either `rows` or `tensors`."""

    layers: list[str] = Field([], description="Paths of layers whose activations to return too.")
    threshold: Threshold = None

    @model_validator(mode="after")
    def _threshold_is_for_rows(self) -> Self:
        if self.tensors is not None and self.threshold is not None:
            raise ValueError("`tensors` gives raw outputs, so it takes no `threshold`.")
        return self


class UploadedFiles(TextFields, ImportOptions):
    file: list[UploadFile] = Field(min_length=1, description="A table, images, sounds, a zip or arrays.")


class PredictFiles(UploadedFiles):
    layers: list[str] = Field([])
    threshold: Threshold = None
    download: bool = Field(False, description="Reply with the file itself, with the predictions added.")
    format: Literal["parquet"] | None = Field(
        None, description="Reply with the predictions alone, as such a file."
    )


class Predictions(Reply):
    checkpoint_id: int
    predictions: list[dict[str, Any]] | None = Field(
        None,
        description="In order. By task: `label` or `labels`, and `probabilities`; `value`, with its 80% "
        "interval from `low` to `high` and a forecast's `times` and `series`; `error` and `value` or "
        "`image`; `mask`; `boxes`; `token` and `probabilities`. "
        "A long sound adds `windows`, each with `start`, `end`, `weight` and an answer. "
        "Several heads nest by output name.",
    )
    files: list[str] | None = Field(None, description="For images or sounds: the name of each.")
    outputs: dict[str, Any] | None = Field(None, description="For `tensors`: a batch by output name.")
    activations: dict[str, Any] | None = Field(None, description="For `layers`: a batch by path.")
    warnings: list[str]


class RowCell(Reply):
    column: str
    type: str
    classes: list[str] | None
    shape: list[int] | None


class Predicted(Reply):
    output: str
    task: str
    columns: list[str]
    classes: list[str] | None
    class_type: ValueType | None = Field(description="What the `classes`, which are strings here, stand for.")
    positive: str | None = Field(None, description="Of two classes, the one that `threshold` is about.")
    threshold: float | None = Field(None, description="The checkpoint's own, if it has a single one.")


class RawDownload(Reply):
    suffix: Literal["onnx", "zip"] | None = Field(description="A zip also holds `tokenizer.json`.")
    refusal: str | None = Field(description="Why the model has no such download, if `suffix` is null.")


class DemoDownload(Reply):
    refusal: str | None = Field(description="Why the model has no web demo, or null if it has one.")


class Signature(Reply):
    inputs: list[RowCell] | None = Field(description="What a raw row holds. Null without preprocessing.")
    targets: list[Predicted]
    has_heads: bool = Field(description="Whether predictions nest by output name.")
    window: int | None = Field(description="The rows of history that a forecast reads.")
    min_rows: int | None = Field(description="The fewest that it takes. It pads those up to the window.")
    horizon: int | None
    times: list[str] = Field(description="The columns that hold a forecast's time.")
    known: list[str] = Field(description="The columns that the rows to forecast give.")
    series: list[str] = Field(description="The columns that tell a forecast's series apart.")
    dataset_id: int | None = Field(description="What it was trained on, if that was here.")
    onnx_raw: RawDownload = Field(description="What `format=onnx-raw` gives.")
    web_demo: DemoDownload


async def predict_files(
    bench: Bench, asker: Scoring, scratch: Scratch, form: Annotated[PredictFiles, File()]
) -> Response:
    uploads = await run_in_threadpool(save_uploads, form.file, scratch)
    asked = Files(uploads, ImportOptions.of(form), scratch, form.threshold)
    scorer, threads = scorer_for(bench, asker, form)
    if not (form.download or form.format):
        return await asker.reply(scorer, files.predict_files, asked, form.layers, threads=threads)
    is_alone = form.format is not None
    made = await asker.run(scorer, files.add_predictions, asked, form.layers, is_alone, threads=threads)
    return file_reply(made, f"{title_of(form.file[0])}-predictions")


def scorer_for(bench: Workbench, asker: Scoring, form: UploadedFiles) -> tuple[Scorer, int | None]:
    """Returns the processes that take these files, and the number of threads to run on."""
    is_quick = sum(file.size or 0 for file in form.file) <= _MAX_QUICK_BYTES
    # An image is one sample however large its file, but a table's samples grow with its bytes.
    tables = [file for file in form.file if not (file.content_type or "").startswith("image/")]
    work = sum(file.size or 0 for file in tables) * bench.store.checkpoints.get(asker.checkpoint_id).size
    is_quick = is_quick and work <= _MAX_QUICK_WORK
    return (bench.predictions, 1) if is_quick else (bench.evaluations, scoring_threads(bench))


def file_reply(made: files.PredictionFile, stem: str) -> FileResponse:
    headers = attachment(stem + made.suffix)
    if made.warnings:
        headers["Layersmith-Warnings"] = warnings_header(made.warnings)
    reply = FileResponse(made.path, headers=headers, media_type=made.media_type)
    reply.chunk_size = _CHUNK_BYTES
    return reply


def warnings_header(warnings: list[str]) -> str:
    """Returns the warnings as a header with a JSON list, percent-encoded so that any text is safe in it."""
    texts = [
        text if len(text) <= _MAX_WARNING_LENGTH else f"{text[:_MAX_WARNING_LENGTH]}…" for text in warnings
    ]
    for count in range(min(len(texts), 20), -1, -1):
        rest = [f"Warnings left out: {len(texts) - count:,}."] if texts[count:] else []
        header = quote(json.dumps(texts[:count] + rest, ensure_ascii=False), safe=' ,`[]"')
        if len(header) <= _MAX_HEADER_BYTES:
            break
    return header


def also_takes_files(
    routes: APIRouter, path: str, endpoint: Callable[..., Any], form: type[UploadedFiles], reply: type[Reply]
) -> dict[str, Any]:
    """Adds a path's multipart route, and returns the options with which its JSON route lists both."""
    routes.add_api_route(
        path,
        endpoint,
        methods=["POST"],
        response_model=reply,
        route_class_override=MultipartRoute,
        include_in_schema=False,
    )
    content = {"multipart/form-data": {"schema": form.model_json_schema()}}
    return {"response_model": reply, "openapi_extra": {"requestBody": {"content": content}}}


@router.post(_PREDICT, **also_takes_files(router, _PREDICT, predict_files, PredictFiles, Predictions))
async def predict(bench: Bench, asker: Scoring, request: PredictRequest) -> Response:
    """Predicts from JSON rows or tensors, or from files."""
    work: tuple[Any, ...] = (
        (scoring.predict_rows, request.rows, request.layers, request.threshold)
        if request.rows
        else (Model.run_tensors, request.tensors, request.layers)
    )
    return await asker.reply(bench.predictions, *work, threads=1, grace_seconds=COMPILING_SECONDS)


@router.get("/checkpoints/{ref}/signature", response_model=Signature)
def get_signature(checkpoint: CheckpointDep) -> Any:
    """Returns the inputs that `predict` takes, and the outputs that it gives."""
    recipe = recipe_in_use(checkpoint)
    known = recipe.preprocessing
    timeline = known.timeline if known else None
    return {
        "inputs": [asdict(cell) for cell in known.cells()] if known else None,
        "targets": [
            {
                "output": name,
                "task": each.task,
                "columns": each.columns,
                "classes": each.class_names or None,
                "class_type": class_type(each.class_names, recipe.spellings.get(each.columns[0]))
                if each.class_names
                else None,
                **each.choice(),
            }
            for name, each in (known.targets.items() if known else ())
        ],
        "has_heads": bool(known and known.has_heads),
        "window": timeline and timeline.window,
        "min_rows": timeline and timeline.needed_rows,
        "horizon": timeline and timeline.horizon,
        "times": [cell.column for cell in timeline.time_cells] if timeline else [],
        "known": timeline.known if timeline else [],
        "series": timeline.series if timeline else [],
        "dataset_id": recipe.holdout.dataset_id if recipe.holdout else None,
        "onnx_raw": _raw_download(recipe),
        "web_demo": {"refusal": demo_refusal(recipe)},
    }


def _raw_download(recipe: Recipe) -> dict[str, str | None]:
    try:
        return {"suffix": raw_onnx_suffix(recipe), "refusal": None}
    except Refusal as refusal:
        return {"suffix": None, "refusal": str(refusal)}


class Sound(Strict):
    column: str
    base64: str = Field(description="The file.")


class Spectrogram(Reply):
    checkpoint_id: int
    picture: str = Field(description="A PNG in base64 of the whole sound, in the model's bands.")
    seconds: float


@router.post("/checkpoints/{ref}/spectrogram", response_model=Spectrogram, openapi_extra=INTERNAL_ROUTE)
async def draw_spectrogram(bench: Bench, asker: Scoring, sound: Sound) -> Response:
    """Draws a sound as the checkpoint hears it."""
    return await asker.reply(bench.predictions, draw_sound, sound.column, sound.base64, threads=1)


class HistoryQuery(TextFields):
    series: int | None = Field(None, ge=0, description="A place in `names`; by default the last to end.")


class History(Reply):
    rows: list[dict[str, Any]] = Field(description="One window, earliest first, as `predict` takes it.")
    future: list[dict[str, Any]] = Field(description="The rows to forecast, if columns are known ahead.")
    series: int
    names: list[str] = Field(description="Of every series that has enough history.")


@router.get("/checkpoints/{ref}/history", response_model=History, openapi_extra=INTERNAL_ROUTE)
def get_history(bench: Bench, checkpoint: CheckpointDep, query: Annotated[HistoryQuery, Query()]) -> Any:
    """Returns the rows that lead up to a series' latest known value, whatever the file's order."""
    recipe = load_recipe(checkpoint.recipe)
    timeline = recipe.preprocessing and recipe.preprocessing.timeline
    if not timeline or recipe.holdout is None:
        raise Refusal("This checkpoint is not a forecast that was trained here, so it has no history.")
    return latest_rows(bench.library.open(recipe.holdout.dataset_id), timeline, query.series)
