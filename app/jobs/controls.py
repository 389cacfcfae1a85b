"""The settings that steer a job's training, from their JSON."""

from collections.abc import Mapping
from typing import Any

from engine.train import make_clipping, make_early_stopping, make_optimizer, make_schedule

_MAKERS = {
    "optimizer": make_optimizer,
    "schedule": make_schedule,
    "clipping": make_clipping,
    "early_stopping": make_early_stopping,
}


def controls(spec: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the job sets, by the names that a Trainer takes them."""
    return {key: make(spec[key]) for key, make in _MAKERS.items() if spec[key] is not None}


def settled_controls(spec: Mapping[str, Any], steps_per_epoch: int) -> dict[str, Any]:
    """With every default filled in, so that raising `epochs` later does not move the schedule."""
    made = controls({**spec, "optimizer": {"type": "Adam", **spec["optimizer"]}})
    if "schedule" in made:
        made["schedule"] = made["schedule"].fitted(made["optimizer"], spec["epochs"], steps_per_epoch)
    return {key: settings.config() for key, settings in made.items()}
