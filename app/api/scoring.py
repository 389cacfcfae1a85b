"""Hands a request to a scoring process, for as long as its client waits."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from app.api.common import Bench
from app.data.spelling import clean
from app.inference import scoring
from app.inference.scorer import Scorer
from app.jobs.parent_lineage import rounded_copies
from app.learning.lineage import Lineage

T = TypeVar("T")

_JSON = "application/json"


@dataclass(frozen=True)
class ScoringRequest:
    """A scoring request goes to the checkpoint that its URL names."""

    checkpoint_id: int
    _request: Request
    _spill: Path

    async def run(self, scorer: Scorer, task: Callable[..., T], *args: Any, **options: Any) -> T:
        """Returns what the task does. The options are those of `Scorer.run`."""
        return await scorer.run(
            task, self.checkpoint_id, *args, departure=departure(self._request), **options
        )

    async def reply(self, scorer: Scorer, task: scoring._Call, *args: Any, **options: Any) -> Response:
        """Returns the task's result as JSON. Its own process writes that, so the server is not held up."""
        arguments = (self.checkpoint_id, self._spill, task, *args)
        if content := await self.run(scorer, scoring.as_json, *arguments, **options):
            return Response(content, media_type=_JSON)
        return FileResponse(self._spill, media_type=_JSON)


async def departure(request: Request) -> None:
    """Returns once the client has gone."""
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _scoring_request(bench: Bench, request: Request, ref: str) -> AsyncIterator[ScoringRequest]:
    # One look in an index, which never waits for a writer, is over sooner than a thread would wake.
    checkpoint_id = bench.store.checkpoints.id_of(clean(ref))
    with bench.scratch_file() as spill:
        yield ScoringRequest(checkpoint_id, request, spill)


def _scratch(bench: Bench) -> Iterator[Path]:
    with bench.scratch_folder() as folder:
        yield folder


Scoring = Annotated[ScoringRequest, Depends(_scoring_request)]
Scratch = Annotated[Path, Depends(_scratch)]


@asynccontextmanager
async def dataset_to_score(
    bench: Bench, asker: ScoringRequest, dataset_id: int
) -> AsyncIterator[tuple[Path, Lineage]]:
    """Gives a dataset's folder, and the other ways in which the checkpoint's own rows may read in it."""
    with bench.library.reading(dataset_id):
        folder = await run_in_threadpool(bench.library.folder, dataset_id)
        arguments = (bench.store, bench.library, asker.checkpoint_id, dataset_id)
        yield folder, await run_in_threadpool(rounded_copies, *arguments)


def scoring_threads(bench: Bench) -> int | None:
    return 1 if bench.supervisor.busy else None
