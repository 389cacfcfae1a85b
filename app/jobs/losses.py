"""Resolves the loss of each head, and checks it against the head's task."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from app.errors import Refusal
from app.jobs.spec import Config
from app.learning.preprocessing import Preprocessing
from app.learning.spec import JobData
from app.learning.tasks import Target
from engine.train import make_loss


def asked_losses(data: JobData, loss: Config | None, outputs: Iterable[str]) -> dict[str, Config]:
    """Returns the losses by output, empty where the choice is left to the task."""
    if data.targets is None:
        return dict.fromkeys(outputs, loss or {})
    if loss is not None:
        raise Refusal("With `data.targets`, each head has its own `loss`. Leave the job's out.")
    return {
        name: {"type": head.loss} if isinstance(head.loss, str) else head.loss or {}
        for name, head in data.targets.items()
    }


def resolve_loss(asked: Config, target: Target) -> tuple[Config, Config]:
    """Returns the loss as the job shows it, and as the engine takes it, with weights for "balanced"."""
    config: Config = {"type": target.suited_losses[0], **asked}
    is_balanced = config.get("weight") == "balanced"
    shown = make_loss(config | ({"weight": None} if is_balanced else {})).config()
    target.check_loss(shown["type"])
    if not is_balanced:
        return shown, shown
    if shown.get("pos_weight") is not None:
        raise Refusal('A `weight` of "balanced" sets `pos_weight`. Give only one of the two.')
    return shown | {"weight": "balanced"}, shown | target.balancing()


def with_losses(preprocessing: Preprocessing, losses: Mapping[str, Config]) -> Preprocessing:
    """Returns the preprocessing with targets that take class weights out of their probabilities again."""
    targets = {
        name: target.trained_with(resolve_loss(losses[name], target)[1])
        for name, target in preprocessing.targets.items()
    }
    return replace(preprocessing, targets=targets)
