"""Checks a job completely and fills in its defaults, so that a resolved job can train."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from app.common.memo import Memo
from app.data.dataset import Dataset
from app.data.findings import findings
from app.errors import Refusal
from app.jobs.binding import asked_losses, bind, check_tokens, checked_network, resolve_loss, with_losses
from app.jobs.controls import augmenter_for, make_controls, resolve_controls
from app.jobs.devices import LOCAL_DEVICES, Devices
from app.jobs.memory import check_memory
from app.jobs.spec import Config, JobSettings, ResolvedData, ResolvedSettings
from app.jobs.terms import check_terms, term_warnings, with_term_monitors
from app.jobs.warm_start import Parent, WarmStart, check_embeddings, warm_start
from app.learning.fitting import FitResult, fit
from app.learning.labelled_data import LabelledData
from app.learning.lineage import Lineage
from app.learning.metrics import monitors
from app.learning.preprocessing import Preprocessing
from app.learning.recipe import Recipe, WeightedLoss
from app.learning.renaming import renamed_for_dataset
from app.learning.selection import SELECTION, watched
from app.learning.task_inference import with_implied_target
from app.learning.training_windows import example_count
from engine.document.report import Report
from engine.document.signature import ModelSignature
from engine.errors import suggest
from engine.layers.network import Network
from engine.train import check_trainable
from engine.train.freezing import explicit_patterns
from engine.train.param_groups import groups_by_param
from engine.train.precision import default_precision
from engine.train.trainable import check_shares


@dataclass(frozen=True)
class ResolvedJob:
    settings: ResolvedSettings
    recipe: Recipe
    network: Network
    report: Report
    warnings: list[str]
    steps_per_epoch: int
    is_validated: bool
    start: WarmStart | None
    monitors: list[str]


@dataclass
class FitCache:
    """Keeps the last fitted preprocessing, the slow part of resolving, for jobs with one `init_from`."""

    key: object = None
    fitted: FitResult | None = None
    lineage: Lineage | None = None
    memo: Memo = field(default_factory=Memo)
    """The memo keeps what holds for any job on the dataset."""


def resolve(
    asked: JobSettings,
    graph: Any,
    dataset: Dataset,
    earlier: Preprocessing | None = None,
    cache: FitCache | None = None,
    devices: Devices = LOCAL_DEVICES,
    parent: Parent | None = None,
    rival: Lineage = (),
) -> ResolvedJob:
    """Returns the job with its defaults filled in, or refuses it.

    `earlier` is the preprocessing of the `parent`, the checkpoint that the job starts from. `rival` is
    the lineage of one that it will be compared with.
    """
    asked = asked.model_copy(update={"data": with_implied_target(dataset, asked.data)})
    signature = ModelSignature.of(graph, asked.args)
    if not signature.inputs or not signature.outputs:
        Recipe(asked.args).network(graph)
    if earlier and parent:
        earlier = renamed_for_dataset(dataset, earlier, parent.spellings)
    cache, key = cache or FitCache(), (asked.data, signature, asked.seed, members := _members(asked, parent))
    if cache.fitted is None or cache.key != key:
        lineage, holdout = (parent.lineage, parent.holdout) if parent else ((), None)
        cache.fitted = fit(
            dataset,
            asked.data,
            signature,
            asked.seed,
            earlier,
            lineage,
            cache.memo,
            members=members,
            earlier_holdout=holdout,
            rival=rival,
        )
        cache.key = key
    fitted = cache.fitted
    losses = asked_losses(asked.data, asked.loss, fitted.preprocessing.targets)
    recipe = bind(graph, asked.args, fitted.preprocessing, losses)
    preprocessing = with_losses(recipe.preprocessing or fitted.preprocessing, losses)
    data, loss, weighted = _with_defaults(asked, preprocessing, losses)
    measured = with_term_monitors(monitors(preprocessing), preprocessing, signature.terms)
    if asked.monitor not in measured:
        raise Refusal(
            f"`monitor` is `{asked.monitor}`, which this job does not measure. "
            f"{suggest(asked.monitor, measured)}"
        )
    spellings = {name: dataset[name].spelling for name in preprocessing.columns()}
    recipe = replace(
        recipe,
        preprocessing=preprocessing,
        losses=weighted,
        holdout=fitted.holdout,
        gap_rules=dataset.gap_rules,
        spellings=spellings,
        lineage=fitted.lineage,
        members=members,
    )
    network, report = checked_network(graph, recipe)
    if parent:
        parent, renames = parent.named_for(network)
        recipe = replace(recipe, renames=renames, parent_members=parent.members)
        check_embeddings(parent, earlier, preprocessing, network)
    check_tokens(network, preprocessing, dataset)
    if start := warm_start(parent, earlier, graph, recipe, network) if parent else None:
        recipe = replace(recipe, moves=start.moves)
    labelled = LabelledData(dataset, preprocessing.targets.values(), preprocessing.timeline)
    # Every member's epoch is as long as that of the one with the most rows.
    by_member = [own for own, _ in fitted.holdout.folds(labelled)] if members > 1 else [fitted.training]
    rows = max(example_count(preprocessing, fitted.training, own) for own in by_member)
    freeze = explicit_patterns(network, asked.freeze)
    check_trainable(network, recipe.objective, rows=rows, batch_size=asked.batch_size, freeze=freeze)
    check_terms(network, asked, preprocessing, losses)
    check_shares(network, min(rows, asked.batch_size), asked.replicas, asked.micro_batches)
    steps_per_epoch = math.ceil(rows / asked.batch_size)
    controls = resolve_controls(asked, steps_per_epoch)
    groups_by_param(network, make_controls(asked).param_groups)
    precision = asked.precision or default_precision(network, devices.precisions_of(asked.device))
    devices.check_precision(asked.device, precision)
    devices.check_replicas(asked.device, asked.replicas)
    given = {name: getattr(asked, name) for name in JobSettings.model_fields}
    given["folds"] = members if members > 1 else None
    filled = {"data": data, "loss": loss, "precision": precision, "freeze": freeze, "selection": SELECTION}
    settings = ResolvedSettings.model_validate(given | controls | filled)
    augmenter_for(settings, preprocessing)
    on_gpu = devices.backend_for(asked.device) == "cuda"
    check_memory(network, report, recipe, settings, fitted.training, on_gpu=on_gpu)
    model_warnings = [problem.message for problem in report.problems]
    found = _data_warnings(dataset, asked.data.dataset_id, preprocessing, cache.memo)
    warnings = [*fitted.warnings, *found, *model_warnings, *_unvalidated_warnings(settings, fitted)]
    warnings += start.warnings if start else []
    warnings += term_warnings(network, asked, preprocessing)
    return ResolvedJob(
        settings,
        recipe,
        network,
        report,
        warnings,
        steps_per_epoch,
        len(fitted.validation) > 0,
        start,
        measured,
    )


def _members(asked: JobSettings, parent: Parent | None) -> int:
    """Returns how many networks the job trains. One that starts from an ensemble goes on with its members."""
    inherited = parent.members if parent else 1
    if parent and inherited > 1 and asked.folds not in (None, inherited):
        raise Refusal(
            f"Checkpoint {parent.id} is an ensemble of {inherited} members, which go on as they are. "
            f"Set `folds` to {inherited}, or leave it out."
        )
    if (members := asked.folds or inherited) > 1 and asked.data.validation == 0:
        raise Refusal(
            f"Each member of {members} `folds` holds rows out, but `data.validation` is 0. Leave that out."
        )
    return members


def _with_defaults(
    asked: JobSettings, preprocessing: Preprocessing, losses: Mapping[str, Config]
) -> tuple[ResolvedData, Config | None, dict[str, WeightedLoss]]:
    """Returns the job's `data` and `loss` with their defaults, and each head's loss for the engine."""
    data, loss, heads, weighted = asked.data, None, dict(asked.data.targets or {}), {}
    for name, target in preprocessing.targets.items():
        shown, taken = resolve_loss(losses[name], target)
        inferred = {"task": target.task, **target.settings()}
        if heads:
            heads[name] = heads[name].model_copy(update=inferred | {"loss": shown})
        else:
            data, loss = data.model_copy(update=inferred), shown
        weighted[name] = WeightedLoss(taken, heads[name].weight if heads else 1.0)
    inputs = {
        name: list(dict.fromkeys(each.column for each in encoder.features))
        for name, encoder in preprocessing.inputs.items()
    }
    filled = dict(data) | {"targets": heads or None, "inputs": inputs}
    if timeline := preprocessing.timeline:
        time = timeline.time.column if timeline.time else None
        filled |= {
            "time": time,
            "window": timeline.window,
            "horizon": timeline.horizon,
            "season": timeline.season,
        }
    return ResolvedData.model_validate(filled), loss, weighted


def _data_warnings(dataset: Dataset, dataset_id: int, preprocessing: Preprocessing, memo: Memo) -> list[str]:
    """Returns the findings on the job's columns. A forecast sees only the past, where nothing leaks."""
    targets = [name for target in preprocessing.targets.values() for name in target.columns]
    # A column of whole numbers that feeds an Embedding is meant to be an id.
    inputs = [feature.column for feature in preprocessing.features() if not feature.holds_ids]
    if preprocessing.timeline or preprocessing.continues_text or not inputs:
        return []
    used = replace(dataset, columns=[dataset[name] for name in dict.fromkeys(inputs + targets)])
    found = memo.get((dataset_id, tuple(inputs), tuple(targets)), lambda: findings(used, targets))
    return [finding.message for finding in found]


def _unvalidated_warnings(settings: ResolvedSettings, fitted: FitResult) -> list[str]:
    if not settings.follows_monitor or len(fitted.validation):
        return []
    name = watched(settings.monitor, validated=False)
    return [f"There are no validation rows, so progress is judged by the training `{name}`."]
