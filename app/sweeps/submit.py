"""Checks a sweep, and stores it."""

import re
from contextlib import suppress

from pydantic import ValidationError

from app.common.validation_errors import sentences
from app.data.library import Library
from app.errors import Refusal
from app.jobs.devices import Devices
from app.jobs.resolve import FitCache, ResolvedJob
from app.jobs.spec import JobRequest
from app.jobs.submit import prepare
from app.jobs.terms import check_searched_weights
from app.learning.selection import higher_is_better, watched
from app.store import Store
from app.store.tables import JobRow, SweepRow
from app.sweeps.space import MAX_GRID_SIZE, Json, Space, checked_space
from app.sweeps.spec import SweepSettings
from engine.document.args import ARG_NAME, FROM_DATA
from engine.document.setup import ports
from engine.document.syntax import read_document
from engine.errors import EngineError


def submit_sweep(
    store: Store, library: Library, devices: Devices, asked: SweepSettings, name: str | None
) -> SweepRow:
    model = store.models.get(asked.job.model_id, asked.job.model_version)
    pinned = asked.job.model_copy(deep=True)
    pinned.model_version, pinned.optimizer, start = model.version, pinned.optimizer_config, None
    if pinned.init_from:
        start = pinned.init_from.checkpoint = store.checkpoints.id_of(pinned.init_from.checkpoint)
    job = pinned.model_dump()  # Each trial changes it by path, and is checked as a request again.
    args = read_document(model.graph).model.args | asked.job.args
    args = {
        name: value for name, value in args.items() if re.fullmatch(ARG_NAME, name) and name not in FROM_DATA
    }
    space = checked_space(job, asked.space, args, list(ports(model.graph, asked.job.args).inputs))
    check_searched_weights(model.graph, asked.space, asked.job.monitor)
    if asked.sampler == "grid" and space.grid_size > MAX_GRID_SIZE:
        raise Refusal(
            f"This grid has more than {MAX_GRID_SIZE:,} points. Give fewer values, or use the `tpe` sampler."
        )
    example, is_own = _example(store, library, devices, space)
    metric = watched(asked.job.monitor, validated=example.is_validated)
    _check_searched_tokens(example, space, metric)
    sweep = SweepRow(
        name=name or model.name,
        model_id=model.id,
        model_version=model.version,
        dataset_id=asked.job.data.dataset_id,
        init_checkpoint_id=start,
        job=job,
        space=space.domains,
        own_values=space.own_values((example.settings.model_dump() if is_own else job) | {"args": args}),
        metric=metric,
        higher_is_better=higher_is_better(metric),
        **asked.model_dump(exclude={"job", "space", "name"}),
    )
    return store.sweeps.add(sweep)


def _check_searched_tokens(example: ResolvedJob, space: Space, metric: str) -> None:
    """Refuses to rank a language model's tokenizers by a score for each token, which favours short ones."""
    if example.recipe.for_rows(None).continues_text and not metric.endswith("per_character"):
        for path in (each for each in space.domains if each.endswith(".tokenizer")):
            raise Refusal(
                f"`{path}` changes what `{metric}` means, so the trials could not be compared. "
                "Hold some text out, and set the job's `monitor` to `val_loss_per_character`."
            )


def prepare_trial(
    store: Store, library: Library, devices: Devices, space: Space, values: Json, cache: FitCache
) -> tuple[JobRow, ResolvedJob]:
    """Returns a trial's job, or raises Refusal if one with these values could not train."""
    try:
        return prepare(store, library, devices, JobRequest.model_validate(space.job_with(values)), cache)
    except ValidationError as faults:
        raise Refusal(sentences(faults.errors())[0]) from None
    except EngineError as error:
        raise Refusal(str(error)) from None


def _example(store: Store, library: Library, devices: Devices, space: Space) -> tuple[ResolvedJob, bool]:
    """Returns a job that could train, and whether it is the sweep's own, which may lack what is searched."""
    cache = FitCache()
    try:
        return prepare_trial(store, library, devices, space, {}, cache)[1], True
    except Refusal:
        for values in space.corners():
            with suppress(Refusal):
                return prepare_trial(store, library, devices, space, values, cache)[1], False
        raise
