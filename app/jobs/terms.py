"""Checks a job whose model adds terms to the loss, and names and sums up their scores."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from app.errors import Refusal
from app.jobs.spec import JobSettings
from app.learning.preprocessing import Preprocessing
from engine.document.args import ARG_NAME
from engine.document.loss_branch import entries_of
from engine.document.syntax import read_document
from engine.layers.loss import ContrastiveLoss, LossTerm, StopGradient
from engine.layers.network import Network

Scores = dict[str, float]


def curve_name(layer: str) -> str:
    """Returns the metric that holds the loss of an output, or the value of a term."""
    return f"{layer}.loss"


def with_term_monitors(
    monitors: list[str], preprocessing: Preprocessing, terms: Collection[str]
) -> list[str]:
    parts = (*preprocessing.targets, *terms) if terms else ()
    return list(dict.fromkeys([*monitors, *(f"val_{curve_name(name)}" for name in parts)]))


def check_terms(
    network: Network,
    settings: JobSettings,
    preprocessing: Preprocessing,
    losses: Mapping[str, Mapping[str, Any]],
) -> None:
    """Refuses a job with no loss left, or with a contrastive one for which no two rows are alike."""
    if settings.loss_weight != 1 and not network.terms:
        raise Refusal(
            "`loss_weight` weighs the task's loss against the model's terms, and it has none. "
            "Add a LossTerm to the model, or leave `loss_weight` out."
        )
    if not settings.loss_weight and not any(network.terms.values()):
        raise Refusal("`loss_weight` and the weight of every term are 0, so nothing would be learnt.")
    for name, loss in losses.items():
        if not settings.loss_weight and (loss.get("weight") or loss.get("pos_weight")):
            raise Refusal(
                f"The classes of `{name}` have weights in the task's loss, but `loss_weight` is 0, so those "
                "would only skew the probabilities. Do not balance or weigh the classes, unless in a term."
            )
    for name, links in network.loss_wiring.items():
        if isinstance(network.children[name], ContrastiveLoss):
            output = network.target_inputs.get(links[1].layer)
            if output and not (target := preprocessing.targets[output]).class_names:
                raise Refusal(
                    f"`{name}` (ContrastiveLoss) pairs the rows of one class, but the task is {target.task}. "
                    "Choose a target that has classes."
                )


def term_warnings(network: Network, settings: JobSettings, preprocessing: Preprocessing) -> list[str]:
    """Returns the warnings of a job on terms alone: outputs that none trains, and a monitor of the task."""
    if settings.loss_weight:
        return []
    read = {name for name, weight in network.terms.items() if weight}
    for name, links in reversed((network.wiring | network.loss_wiring).items()):
        if name in read and not isinstance(network.children[name], StopGradient):
            read |= {link.layer for link in links}
    warnings = [
        f"`loss_weight` is 0 and no term trains `{link}`, so its predictions and scores will mean nothing."
        for link in network.outputs
        if str(link) in preprocessing.targets and link.layer not in read
    ]
    if settings.monitor.removeprefix("val_") not in ("loss", *map(curve_name, network.terms)):
        warnings.append(
            f"`loss_weight` is 0, but `{settings.monitor}` picks the best checkpoint. "
            "To pick it by your own loss, set `monitor` to `val_loss`."
        )
    return warnings


def check_searched_weights(graph: Any, paths: Collection[str], monitor: str) -> None:
    """Refuses a search over the weights of the loss that is judged by that loss, as the least would win."""
    document = read_document(graph)
    weights = (
        str(each.config.get("weight")) for each in entries_of(document.model, LossTerm, document.blocks)
    )
    args = {f"args.{name}" for weight in weights for name in re.findall(rf"\$({ARG_NAME})", weight)}
    for path in paths:
        if path in ("loss_weight", *args) and monitor in ("loss", "val_loss"):
            raise Refusal(
                f"`{path}` changes what `{monitor}` means, so the trials could not be compared. "
                "Set the job's `monitor` to another metric, such as `val_accuracy` or `val_rmse`."
            )


def without_total(scores: Mapping[str, float], preprocessing: Preprocessing) -> Scores:
    """Returns scores in which the task's loss, with any interval, goes by the name of its output."""
    own = {name: value for name, value in scores.items() if name.partition(":")[0] == "loss"}
    others = {name: value for name, value in scores.items() if name not in own}
    if preprocessing.has_heads:
        return others
    (output,) = preprocessing.targets
    return {f"{output}.{name}": value for name, value in own.items()} | others


def with_terms(
    scores: Mapping[str, float],
    terms: Scores,
    network: Network,
    settings: JobSettings,
    preprocessing: Preprocessing,
) -> Scores:
    """Returns the task's scores with those of the terms, and with the weighted sum of all as `loss`."""
    total = settings.loss_weight * scores["loss"]
    total += sum(weight * terms[name] for name, weight in network.terms.items())
    curves = {curve_name(name): value for name, value in terms.items()}
    return {"loss": total} | without_total(scores, preprocessing) | curves
