"""This route streams a job's progress as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Annotated

from fastapi import Depends, Header
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent

from app.api.common import Bench, PathId, router_for
from app.api.jobs import job_reply, placement_of
from app.errors import NotFound
from app.jobs.spec import MAX_EPOCHS
from app.learning.uncertainty import unpacked
from app.store.tables import ACTIVE

router = router_for("jobs")

_POLL_SECONDS = 0.1


def _require_job(bench: Bench, job_id: PathId) -> None:
    """Refuses an unknown job before the stream begins, after which it is too late for a 404."""
    bench.store.jobs.get(job_id)


@router.get("/jobs/{job_id}/events", response_class=EventSourceResponse, dependencies=[Depends(_require_job)])
async def follow_job(
    bench: Bench,
    job_id: PathId,
    last_epoch: Annotated[int, Header(alias="Last-Event-ID", ge=0, le=MAX_EPOCHS)] = 0,
) -> AsyncIterator[ServerSentEvent]:
    """Streams a job. `status` events carry the job, and `epoch` events its metrics, with the epoch as id.

    `progress` events carry `epoch`, `step`, `steps_per_epoch`, `loss` and `samples_per_second`.
    The stream ends once the job is neither queued nor running, and its worker has saved.
    """
    sent_state = sent_progress = None
    while not bench.closing.is_set():
        attempt = bench.supervisor.attempt(job_id)
        try:
            job, epochs = await run_in_threadpool(bench.store.jobs.history, job_id, last_epoch)
        except NotFound:
            return
        for metrics in epochs:
            last_epoch = metrics["epoch"]
            yield ServerSentEvent(event="epoch", id=str(last_epoch), data=unpacked(metrics).metrics)
        if attempt and job.status not in ACTIVE and job.worker_pid is not None:
            await asyncio.sleep(_POLL_SECONDS)  # Told to stop, but its last checkpoint is still to come.
            continue
        is_disk_full = attempt is not None and attempt.disk.is_full
        state = job.status, job.epoch, job.worker_pid, is_disk_full, placement_of(bench, job_id, job.status)
        if state != sent_state:
            sent_state = state
            yield ServerSentEvent(event="status", data=await run_in_threadpool(job_reply, bench, job))
        if job.status not in ACTIVE:
            return
        if attempt and (progress := attempt.progress) and progress is not sent_progress:
            sent_progress = progress
            yield ServerSentEvent(event="progress", data=asdict(progress))
        await asyncio.sleep(_POLL_SECONDS)
