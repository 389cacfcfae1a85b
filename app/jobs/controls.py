"""The settings that steer a job's training, from their JSON."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from app.errors import Refusal
from app.learning.features import ArrayFeature, ImageFeature
from app.learning.preprocessing import Preprocessing
from app.learning.selection import SELECTION
from app.learning.tasks import Reconstruction, Segmentation
from engine.train import make_augmentation, make_clipping, make_early_stopping, make_optimizer, make_schedule
from engine.train.augmentation import Augmenter, Levels
from engine.train.extending import Extended, Extension
from engine.train.schedules import Constant

_MAKERS = {
    "optimizer": make_optimizer,
    "schedule": make_schedule,
    "clipping": make_clipping,
    "early_stopping": make_early_stopping,
}


def controls(spec: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the job sets, by the names that a Trainer takes them."""
    made: dict[str, Any] = {key: make(spec[key]) for key, make in _MAKERS.items() if spec[key] is not None}
    if extensions := [Extension(**each) for each in spec.get("extensions", ())]:
        made["schedule"] = Extended(made.get("schedule", Constant()), extensions)
    return made


def follows_monitor(spec: Mapping[str, Any]) -> bool:
    """Returns whether the job has early stopping or a plateau schedule."""
    return bool(spec["early_stopping"]) or (spec["schedule"] or {}).get("type") == "ReduceLROnPlateau"


def settled_controls(spec: Mapping[str, Any], steps_per_epoch: int) -> dict[str, Any]:
    """With every default filled in, so that raising `epochs` later does not move what has been trained."""
    made = controls({**spec, "optimizer": {"type": "Adam", **spec["optimizer"]}})
    if "schedule" in made:
        made["schedule"] = made["schedule"].fitted(made["optimizer"], spec["epochs"], steps_per_epoch)
    if spec["augmentation"] is not None:
        made["augmentation"] = make_augmentation(spec["augmentation"])
    return {key: settings.config() for key, settings in made.items()} | {"selection": asdict(SELECTION)}


def augmenter_for(spec: Mapping[str, Any], preprocessing: Preprocessing) -> Augmenter | None:
    """An array of channels × height × width counts as a picture."""
    if spec["augmentation"] is None:
        return None
    pictures, shapes, channels_last = {}, {}, set()
    for name, feed in preprocessing.inputs.items():
        feature, *others = feed.features
        if isinstance(feature, ImageFeature | ArrayFeature) and not others and not feed.windowed:
            shape = feed.shape if len(feed.shape) == 3 else feature.shape
            if len(shape) == 3:
                pictures[name] = (
                    Levels(feature.scaling.mean, feature.scaling.std) if feature.scaling else Levels()
                )
                shapes[name] = shape
                if isinstance(feature, ImageFeature) and feature.channels_last:
                    channels_last.add(name)
    if not pictures:
        raise Refusal("`augmentation` changes pictures, and no Input takes any. Leave it out.")
    targets = preprocessing.targets.items()
    masks = [name for name, target in targets if isinstance(target, Segmentation)]
    copies = {name: target.input for name, target in targets if isinstance(target, Reconstruction)}
    return Augmenter(make_augmentation(spec["augmentation"]), pictures, masks, copies, shapes, channels_last)
