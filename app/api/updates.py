"""These routes keep a model up to date: they add rows to a dataset, retrain, and compare checkpoints."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import File, UploadFile
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from app.api.bodies import MultipartRoute
from app.api.checkpoints import CheckpointDep
from app.api.common import MAX_NAME_LENGTH, Bench, Name, PathId, Reply, router_for, save_uploads
from app.api.datasets import Dataset, Waiting
from app.api.jobs import IdempotencyKey, Job, job_reply
from app.api.scoring import Scoring, scoring_threads
from app.checkpoints.thresholds import recipe_in_use
from app.common.schema import Id, Strict
from app.data.readers.options import ImportOptions
from app.data.spelling import clean
from app.errors import Refusal
from app.inference.scoring import open_model
from app.jobs.parent_lineage import lineage_of
from app.jobs.submit import submit
from app.learning.paired_scores import Verdict
from app.learning.recipe_codec import load_recipe
from app.store.tables import CheckpointRow, DatasetRow
from app.updating.appending import Appended
from app.updating.comparison import ComparisonOptions, compare
from app.updating.new_rows import FileRows, JsonRows
from app.updating.repeats import Repeats
from app.updating.retraining import RetrainRequest, retraining_job
from app.workbench import Workbench

router = router_for("updates")

_APPEND = "/datasets/{dataset_id}/append"
_VERSIONED = re.compile(r"(.*?)(?: \(version ([0-9]{1,9})\))?", re.DOTALL)

Split = Literal["train", "validation", "test"]


class Appending(Waiting):
    name: Name | None = None
    split: Split | None = Field(
        None,
        description="The split that the rows join. By default the one that their files name, or `train`.",
    )
    repeats: Repeats | None = Field(
        None, description="For rows that are there already. By default `skip`, unless chance explains them."
    )


class AppendFiles(Appending, ImportOptions):
    file: list[UploadFile] = Field(min_length=1, description="Tables, images or arrays, or zips of them.")


class AppendRows(Appending):
    rows: list[dict[str, Any]] = Field(min_length=1, description="Each with all of the dataset's columns.")


class CompareRequest(Strict):
    against: Id | str = Field(description="The id or the name of the other checkpoint.")
    dataset_id: Id | None = Field(None, description="By default the one that this checkpoint was trained on.")
    split: Split | None = Field(None, description="By default, rows of any split that neither learnt from.")
    metric: str | None = Field(None, description="The one that decides. By default it follows from the task.")


class ComparedMetric(Reply):
    value: float
    against: float
    difference: float = Field(description="`value` less `against`.")
    interval: list[float] | None = Field(description="The difference's, at 95%. Too few rows give none.")
    verdict: Verdict


class Comparison(Reply):
    checkpoint_id: int
    against_id: int
    dataset_id: int
    split: str | None
    rows: int = Field(description="The rows, or a forecast's windows, that neither learnt from.")
    verdict: Verdict = Field(description="On this checkpoint, beside the other.")
    decided_by: list[str] = Field(description="The metric that gives the verdict, or one for each head.")
    metrics: dict[str, ComparedMetric]
    warnings: list[str]


def append_files(bench: Bench, dataset_id: PathId, form: Annotated[AppendFiles, File()]) -> Any:
    with bench.library.staging() as scratch:
        rows = FileRows(save_uploads(form.file, scratch), ImportOptions.of(form))
        return _append(bench, dataset_id, rows, form, scratch)


router.add_api_route(
    _APPEND,
    append_files,
    methods=["POST"],
    status_code=201,
    response_model=Dataset,
    route_class_override=MultipartRoute,
    include_in_schema=False,
)


@router.post(
    _APPEND,
    status_code=201,
    response_model=Dataset,
    openapi_extra={
        "requestBody": {"content": {"multipart/form-data": {"schema": AppendFiles.model_json_schema()}}}
    },
)
def append_rows(bench: Bench, dataset_id: PathId, request: AppendRows) -> Any:
    """Makes a new dataset of this one's rows and more, from JSON or from files. This one stays as it is."""
    with bench.library.staging() as scratch:
        return _append(bench, dataset_id, JsonRows(request.rows), request, scratch)


def _append(
    bench: Workbench, parent_id: int, rows: FileRows | JsonRows, asked: Appending, scratch: Path
) -> DatasetRow:
    source = Appended(bench.library.folder(parent_id), rows, asked.split, asked.repeats)
    name = asked.name or _next_name(bench.store.datasets.get(parent_id).name)
    return bench.library.add(name, source, scratch, asked.wait, parent_id)


def _next_name(name: str) -> str:
    match = _VERSIONED.fullmatch(name)
    assert match is not None
    ending = f" (version {int(match[2] or 1) + 1})"
    return match[1][: MAX_NAME_LENGTH - len(ending)] + ending


@router.post("/checkpoints/{ref}/retrain", status_code=201)
def retrain(
    bench: Bench, checkpoint: CheckpointDep, request: RetrainRequest, key: IdempotencyKey = None
) -> Job:
    """Queues a job with the checkpoint's model and settings, which holds out rows that it never learnt."""
    job, warnings = retraining_job(bench.store, checkpoint, bench.library.open(request.dataset_id), request)
    row = submit(bench.store, bench.library, bench.devices, job, key, warnings)
    bench.supervisor.wake()
    return job_reply(bench, row)


@router.post("/checkpoints/{ref}/compare", response_model=Comparison)
async def compare_checkpoints(bench: Bench, asker: Scoring, request: CompareRequest) -> Any:
    """Scores this checkpoint and another on the rows that neither learnt from. With none, it refuses."""
    other, asked = await run_in_threadpool(_comparison, bench, asker.checkpoint_id, request)
    threads = scoring_threads(bench)
    graph = (await run_in_threadpool(bench.store.models.get, other.model_id, other.model_version)).graph
    recipe = await run_in_threadpool(recipe_in_use, other)
    folder = await run_in_threadpool(bench.library.folder, asked.dataset_id)
    lease = await run_in_threadpool(bench.store.checkpoints.open, other.id)
    with lease, bench.library.reading(asked.dataset_id):
        load = partial(open_model, graph, recipe, lease.for_child(), threads)
        found = await asker.run(bench.evaluations, compare, load, asked, folder, threads=threads)
    ids = {"checkpoint_id": asker.checkpoint_id, "against_id": other.id, "dataset_id": asked.dataset_id}
    return ids | {"split": asked.split} | found


def _comparison(
    bench: Workbench, checkpoint_id: int, request: CompareRequest
) -> tuple[CheckpointRow, ComparisonOptions]:
    """Returns the other checkpoint, and the request with its defaults and both lineages."""
    ours, theirs = (bench.store.checkpoints.get(ref) for ref in (checkpoint_id, clean(str(request.against))))
    if ours.id == theirs.id:
        raise Refusal(f"`against` is checkpoint {ours.id} itself. Name another to compare it with.")
    holdout = load_recipe(ours.recipe).holdout
    if (dataset_id := request.dataset_id or (holdout.dataset_id if holdout else None)) is None:
        raise Refusal(f"Checkpoint {ours.id} was not trained here, so send the `dataset_id` to compare on.")
    dataset = bench.library.open(dataset_id)
    first, second = (lineage_of(bench.store, bench.library, each, dataset) for each in (ours, theirs))
    options = ComparisonOptions(
        (ours.id, theirs.id), (first, second), dataset_id, request.split, request.metric
    )
    return theirs, options
