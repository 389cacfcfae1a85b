"""Putting a settled job in the queue."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from app.checkpoints.codec import dump_recipe, load_recipe
from app.checkpoints.exchange import init_report_of
from app.data.library import Library
from app.errors import Refusal, listing
from app.jobs.devices import Devices
from app.jobs.metrics import monitors
from app.jobs.settling import Groundwork, Settled, settle
from app.jobs.spec import JobRequest
from app.store import Store
from app.store.tables import JobRow
from engine.layers.network import Network
from engine.train.freezing import frozen_names


@dataclass(frozen=True)
class Prepared:
    job: JobRow
    settled: Settled


def submit(
    store: Store, library: Library, devices: Devices, asked: JobRequest, key: str | None = None
) -> JobRow:
    """A `key` that has been used gives its job, whatever has become of the model or the checkpoint since."""
    body = json.dumps(asked.model_dump(mode="json", exclude_unset=True), sort_keys=True)
    request_hash = hashlib.sha256(body.encode()).hexdigest()
    if key and (earlier := store.jobs.with_key(key, request_hash)):
        return earlier
    store.jobs.check_room()  # Settling may take long.
    job = prepare(store, library, devices, asked).job
    job.idempotency_key, job.request_hash = key, request_hash if key else None
    return store.jobs.add(job)


def prepare(
    store: Store, library: Library, devices: Devices, asked: JobRequest, done: Groundwork | None = None
) -> Prepared:
    """A job that is sure to train, and is not stored yet."""
    model = store.models.get(asked.model_id, asked.model_version)
    dataset = library.open(asked.data.dataset_id)
    start = store.checkpoints.get(asked.init_from.checkpoint) if asked.init_from else None
    earlier = load_recipe(start.recipe).preprocessing if start else None
    settled = settle(asked, model.graph, dataset, earlier, done, devices)
    spec: dict[str, Any] = {**settled.spec, "model_version": model.version}
    init_report = None
    if start and asked.init_from:
        spec["init_from"]["checkpoint"] = start.id
        init_report = _check_start(store, start.id, settled.network, asked.init_from.strict)
    assert settled.recipe.preprocessing is not None
    job = JobRow(
        model_id=model.id,
        model_version=model.version,
        dataset_id=asked.data.dataset_id,
        spec=spec,
        recipe=dump_recipe(settled.recipe),
        monitors=monitors(settled.recipe.preprocessing),
        warnings=settled.warnings + _frozen_unlearnt(settled.network, asked.freeze, init_report),
        init_report=init_report,
        init_checkpoint_id=start.id if start else None,
        steps_per_epoch=settled.steps_per_epoch,
        backend=devices.backend_for(asked.device),
    )
    return Prepared(job, settled)


def _frozen_unlearnt(network: Network, freeze: list[str], init_report: dict[str, Any] | None) -> list[str]:
    unloaded = frozen_names(network, freeze).difference(init_report["loaded"] if init_report else ())
    if not (names := [name for name, _ in network.named_params() if name in unloaded]):
        return []
    return [
        f"Frozen, but not loaded from a checkpoint, and so never learnt: {listing(names, 4)}. "
        "Start from weights that have them (`init_from`), or unfreeze them."
    ]


def _check_start(store: Store, checkpoint_id: int, network: Network, strict: bool) -> dict[str, Any]:
    report = network.check_states(
        {each.name: each.shape for each in store.checkpoints.weights(checkpoint_id)}
    )
    if not report.loaded:
        raise Refusal(f"No tensor of checkpoint {checkpoint_id} fits the model. {report.describe()}")
    if strict and not report.exact:
        raise Refusal(
            f"Checkpoint {checkpoint_id} does not fit the model exactly. {report.describe()} "
            "Set `init_from.strict` to false to load what fits and start the rest afresh."
        )
    return init_report_of(report)
