"""Puts a resolved job in the queue."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

from app.checkpoints.files import init_report_of
from app.data.library import Library
from app.errors import Refusal, listing, problem
from app.jobs.devices import Devices
from app.jobs.parent_lineage import lineage_of
from app.jobs.resolve import FitCache, ResolvedJob, resolve
from app.jobs.spec import JobRequest, ResolvedInit
from app.jobs.warm_start import Parent
from app.learning.features.base import NO_SOURCE
from app.learning.lineage import Lineage
from app.learning.recipe import Recipe
from app.learning.recipe_codec import dump_recipe, load_recipe
from app.store import Store
from app.store.tables import BACKBONE, CheckpointRow, JobRow
from engine.document.origins import has_origins, tensor_origins
from engine.layers.ensemble import of_member
from engine.train.freezing import frozen_names


def submit(
    store: Store,
    library: Library,
    devices: Devices,
    asked: JobRequest,
    key: str | None = None,
    warnings: Sequence[str] = (),
) -> JobRow:
    """Queues a job. A `key` that was used before returns its job, whatever has changed since."""
    body = json.dumps(asked.model_dump(mode="json", exclude_unset=True), sort_keys=True)
    request_hash = hashlib.sha256(body.encode()).hexdigest()
    if key and (earlier := store.jobs.with_key(key, request_hash)):
        return earlier
    store.jobs.check_queue_limit()  # Resolving may take long.
    job, _ = prepare(store, library, devices, asked)
    job.warnings = [*warnings, *job.warnings]
    job.idempotency_key, job.request_hash = key, request_hash if key else None
    return store.jobs.add(job)


def prepare(
    store: Store, library: Library, devices: Devices, asked: JobRequest, cache: FitCache | None = None
) -> tuple[JobRow, ResolvedJob]:
    """Returns the row of a job that has passed every check and is not stored yet, and what was resolved."""
    model = store.models.get(asked.model_id, asked.model_version)
    dataset = library.open(asked.data.dataset_id)
    start = store.checkpoints.get(asked.init_from.checkpoint) if asked.init_from else None
    cache, earlier, parent = cache or FitCache(memo=library.memo), None, None
    if start and asked.init_from:
        if cache.lineage is None:
            cache.lineage = lineage_of(store, library, start, dataset)
        recipe = load_recipe(start.recipe)
        earlier = recipe.preprocessing
        parent = _parent(store, start, recipe, cache.lineage, asked.init_from.strict, model.id)
    rival: Lineage = ()
    if asked.replaces is not None and not (start and start.id == asked.replaces):
        rival = lineage_of(store, library, store.checkpoints.get(asked.replaces), dataset)
    resolved = resolve(asked, model.graph, dataset, earlier, cache, devices, parent, rival)
    if asked.replaces is not None:
        resolved = replace(resolved, settings=resolved.settings.replace(replaces=asked.replaces))
    if start and parent:
        init_from = ResolvedInit(checkpoint=start.id, strict=parent.strict)
        resolved = replace(resolved, settings=resolved.settings.replace(init_from=init_from))
    assert resolved.recipe.preprocessing is not None
    job = JobRow(
        model_id=model.id,
        model_version=model.version,
        dataset_id=asked.data.dataset_id,
        spec=resolved.settings.model_dump(),
        recipe=dump_recipe(resolved.recipe),
        monitors=resolved.monitors,
        warnings=resolved.warnings + _random_frozen_warnings(resolved, asked),
        init_report=init_report_of(resolved.start.report) if resolved.start else None,
        init_checkpoint_id=start.id if start else None,
        steps_per_epoch=resolved.steps_per_epoch,
        backend=devices.backend_for(asked.device),
    )
    return job, resolved


def _random_frozen_warnings(resolved: ResolvedJob, asked: JobRequest) -> list[str]:
    """Returns a warning of frozen weights that stay random, or refuses them if the request says so."""
    network, start = resolved.network, resolved.start
    frozen = frozen_names(network, resolved.settings.freeze)
    loaded = set(start.report.loaded) - start.untrained if start else set()
    params = [name for name, _ in network.named_params() if name in frozen]
    if asked.frozen_must_load and (unloaded := [name for name in params if name not in loaded]):
        message = (
            f"No checkpoint loads the frozen weights {listing(unloaded, 4)}, so they would stay random. "
            "Choose starting weights that have them, unfreeze their layers, or let them stay random."
        )
        raise Refusal(message, [problem("frozen_unloaded", message)])
    partly = {move.tensor for move in resolved.recipe.moves if NO_SOURCE in move.slots.sources}
    if not (names := [name for name in params if name not in loaded or name in partly]):
        return []
    wholly = "wholly " if partly.intersection(names) else ""
    return [
        f"Frozen, but not {wholly}loaded from a checkpoint, and so never learnt: {listing(names, 4)}. "
        "Start from weights that have them (`init_from`), or unfreeze them."
    ]


def _parent(
    store: Store, start: CheckpointRow, recipe: Recipe, lineage: Lineage, strict: bool, model_id: int
) -> Parent:
    shapes = {each.name: each.shape for each in store.checkpoints.weights(start.id)}
    uploaded = start.init_report or {}
    fresh = dict.fromkeys([*uploaded.get("missing", ()), *uploaded.get("misshapen", ())])
    shapes, untrained = of_member(shapes, 0, recipe.members), frozenset(of_member(fresh, 0, recipe.members))
    is_backbone = BACKBONE in start.recipe or start.recipe.get("lineage") == []
    graph = store.models.get(start.model_id, start.model_version).graph
    origins = tensor_origins(recipe.stored_network(graph)) if has_origins(graph) else {}
    is_own = start.model_id == model_id
    return Parent(
        start.id,
        shapes,
        lineage,
        strict,
        untrained,
        not is_backbone,
        recipe.spellings,
        origins,
        is_own,
        recipe.members,
        recipe.holdout,
    )
