"""These routes show an evaluation's rows by their embeddings: as a map, and beside the training rows."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Annotated, Any, TypeVar

from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from app.api.common import Bench, PathId, Reply, router_for
from app.api.results import AtThreshold, DatasetRow, OfHead, Opened
from app.api.scoring import departure, scoring_threads
from app.errors import Conflict, NotFound
from app.evaluations.embeddings import projection
from app.evaluations.embeddings.neighbours import EmbeddingRequest, nearest_rows
from app.evaluations.results import Results, head_folder
from app.workbench import Workbench

T = TypeVar("T")
Answer = str | list[str] | list[float]

router = router_for("evaluations")

# What is computed is kept, so it is worth finishing for a client that has given up.
_GRACE_SECONDS = 120


class NeighbourQuery(OfHead):
    limit: int = Field(10, ge=1, le=100)


class MapPoint(Reply):
    row: int
    x: float = Field(description="With `y`, from 0 to 1. Only nearness has a meaning.")
    y: float
    actual: Answer
    predicted: Answer
    wrong: bool | None = None
    error: float
    agreement: float | None = Field(
        description=f"The share of its {projection.VOTERS} nearest training rows that have its label. "
        "Null for numbers, and if the training data was gone."
    )


class EmbeddingMap(Reply):
    layer: str
    points: list[MapPoint] = Field(
        description="The worst first. Of too many `rows`: the worst, and a sample."
    )
    rows: int = Field(description="All that were evaluated.")


class Neighbour(DatasetRow):
    actual: Answer
    distance: float = Field(description="Between the two embeddings, Euclidean.")


class Neighbours(Reply):
    dataset_id: int = Field(description="The training dataset, which the rows are in.")
    items: list[Neighbour] = Field(description="The nearest first.")
    searched_rows: int = Field(description="Where it is fewer than `training_rows`, a random sample.")
    training_rows: int


@router.get("/evaluations/{evaluation_id}/map", response_model=EmbeddingMap)
async def get_embedding_map(
    bench: Bench,
    request: Request,
    evaluation_id: PathId,
    results: Opened,
    query: Annotated[AtThreshold, Query()],
) -> Any:
    """Returns the rows as points in a plane. The first request computes them, and they are then kept."""
    head = await run_in_threadpool(results.head, query.output, query.threshold)
    asked = await run_in_threadpool(_embedding_request, bench, evaluation_id, results, query.output)
    if not projection.is_drawn(asked):
        await _compute(bench, request, evaluation_id, projection.draw_map, asked)
    return await run_in_threadpool(projection.read_map, asked, head)


@router.get("/evaluations/{evaluation_id}/rows/{row}/neighbours", response_model=Neighbours)
async def list_nearest_rows(
    bench: Bench,
    request: Request,
    evaluation_id: PathId,
    results: Opened,
    row: PathId,
    query: Annotated[NeighbourQuery, Query()],
) -> Any:
    """Lists the training rows that the model takes to be most like an evaluated row, with their labels."""
    asked = await run_in_threadpool(_embedding_request, bench, evaluation_id, results, query.output)
    await run_in_threadpool(lambda: results.head(query.output).place_of(row))  # It may be a 404.
    if (holdout := asked.files.recipe.holdout) is None:
        raise Conflict("This checkpoint was not trained here, so there are no training rows to search.")
    if asked.training is None:
        raise Conflict("The training dataset has been deleted, so there are no training rows to search.")
    found = await _compute(bench, request, evaluation_id, nearest_rows, asked, row, query.limit)
    return {"dataset_id": holdout.dataset_id, **found}


def _embedding_request(
    bench: Workbench, evaluation_id: int, results: Results, output: str | None
) -> EmbeddingRequest:
    head, names = results.head(output), list(results.preprocessing.targets)
    head.actual_of(head.samples[:1])  # A task with no labels refuses before anything is computed.
    row, files = bench.store.evaluations.get(evaluation_id), bench.evaluator.result_files(evaluation_id)
    training, output = None, output or names[0]
    if files.recipe.holdout:
        with suppress(NotFound):
            training = bench.library.folder(files.recipe.holdout.dataset_id)
    kept = head_folder(files.folder, names.index(output))
    return EmbeddingRequest(files, row.dataset_id, row.split, output, kept, training)


async def _compute(
    bench: Workbench,
    request: Request,
    evaluation_id: int,
    task: Callable[..., T],
    asked: EmbeddingRequest,
    *args: Any,
) -> T:
    row = await run_in_threadpool(bench.store.evaluations.get, evaluation_id)
    if row.checkpoint_id is None:
        raise Conflict("Embeddings need the weights, and this checkpoint has been deleted or replaced.")
    holdout = asked.files.recipe.holdout
    options: dict[str, Any] = {"threads": scoring_threads(bench), "grace_seconds": _GRACE_SECONDS}
    try:
        with bench.library.reading(holdout.dataset_id) if holdout and asked.training else nullcontext():
            return await bench.evaluations.run(
                task, row.checkpoint_id, asked, *args, departure=departure(request), **options
            )
    except OSError:
        await run_in_threadpool(bench.store.evaluations.get, evaluation_id)  # It may have been deleted since.
        raise
