"""Builds the optimizer, schedule and other engine objects that a job's settings describe."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from app.errors import Refusal
from app.jobs.spec import Config, JobSettings
from app.learning.preprocessing import Preprocessing
from engine.train import (
    make_augmentation,
    make_averaging,
    make_clipping,
    make_early_stopping,
    make_optimizer,
    make_param_group,
    make_schedule,
)
from engine.train.augmentation import Augmentation, Augmenter, PixelScaling
from engine.train.early_stopping import EarlyStopping
from engine.train.optimizers import Optimizer
from engine.train.param_groups import ParamGroup
from engine.train.schedule_extension import Extended, Extension
from engine.train.schedules import Constant, Schedule
from engine.train.weight_update import Averaging, Clipping

_FOR_SOUNDS_ALONE = ("time_mask", "band_mask", "noise")


@dataclass(frozen=True)
class Controls:
    """Holds the settings of a trainer that are objects, under the names of its arguments."""

    optimizer: Optimizer
    schedule: Schedule | None
    clipping: Clipping | None
    averaging: Averaging | None
    param_groups: dict[str, ParamGroup]
    early_stopping: EarlyStopping | None


def make_controls(settings: JobSettings, extensions: Sequence[Extension] = ()) -> Controls:
    """Builds the controls that the settings describe, or raises EngineError for a wrong key or value."""
    optimizer = make_optimizer(settings.optimizer_config)
    schedule = None if settings.schedule is None else make_schedule(settings.schedule)
    return Controls(
        optimizer,
        Extended(schedule or Constant(), extensions) if extensions else schedule,
        None if settings.clipping is None else make_clipping(settings.clipping),
        None if settings.averaging is None else make_averaging(settings.averaging),
        {path: make_param_group(config) for path, config in settings.param_groups.items()},
        None if settings.early_stopping is None else make_early_stopping(settings.early_stopping),
    )


def resolve_controls(settings: JobSettings, steps_per_epoch: int) -> dict[str, Config]:
    """Returns each control's config in full, so that raising `epochs` later changes no earlier step."""
    controls = make_controls(settings)
    made = dict(vars(controls))
    groups = {path: group.config() for path, group in made.pop("param_groups").items()}
    if controls.schedule is not None:
        made["schedule"] = controls.schedule.fitted(controls.optimizer, settings.epochs, steps_per_epoch)
    if settings.augmentation is not None:
        made["augmentation"] = make_augmentation(settings.augmentation)
    configs = {name: control.config() for name, control in made.items() if control is not None}
    return configs | {"param_groups": groups}


def augmenter_for(settings: JobSettings, preprocessing: Preprocessing) -> Augmenter | None:
    """Returns the job's augmenter, if any. An array of channels × height × width counts as an image."""
    if settings.augmentation is None:
        return None
    images, shapes, channels_last, sounds = {}, {}, set(), {}
    for name, encoder in preprocessing.inputs.items():
        feature, *others = encoder.features
        if feature.is_audio:
            sounds[name] = feature.shape[1:]
        elif feature.is_grid and not others and not encoder.windowed:
            shape = encoder.shape if len(encoder.shape) == 3 else feature.shape
            if len(shape) == 3:
                scaling = feature.value_scaling
                images[name] = PixelScaling(scaling.mean, scaling.std) if scaling else PixelScaling()
                shapes[name] = shape
                if feature.is_channels_last:
                    channels_last.add(name)
    if not images and not sounds:
        raise Refusal("`augmentation` changes images and sounds, and no Input takes any. Leave it out.")
    augmentation = make_augmentation(settings.augmentation)
    _check_applies(augmentation, has_images=bool(images), has_sounds=bool(sounds))
    targets = preprocessing.targets.items()
    masks = [name for name, target in targets if target.masked_column is not None]
    copies = {name: target.copied_input for name, target in targets if target.copied_input is not None}
    sizes = {each.column: each.shape[-2:] for each in preprocessing.features()}
    boxes = {name: sizes[target.boxed_column] for name, target in targets if target.boxed_column is not None}
    return Augmenter(augmentation, images, masks, copies, shapes, channels_last, boxes, sounds)


def _check_applies(augmentation: Augmentation, *, has_images: bool, has_sounds: bool) -> None:
    for each in fields(augmentation):
        is_for_sounds = each.name in _FOR_SOUNDS_ALONE
        applies = each.name == "shift" or (has_sounds if is_for_sounds else has_images)
        if not applies and getattr(augmentation, each.name) != each.default:
            what = "sounds" if is_for_sounds else "images"
            raise Refusal(f"`augmentation.{each.name}` changes {what}, and no Input takes any. Leave it out.")
