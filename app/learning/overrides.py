"""Applies a job's `data.preprocess` to the features of an Input."""

from app.errors import Refusal
from app.learning.features import Feature
from app.learning.scaling import Scaling
from app.learning.spec import Preprocess

_APPLIES_TO = {
    **dict.fromkeys(("mean", "std"), "numbers or images"),
    **dict.fromkeys(("resize", "crop", "interpolation"), "images"),
    **dict.fromkeys(("tokenizer", "length"), "text, and an Input of int64"),
}


def check_applies(name: str, given: Preprocess, features: list[Feature]) -> None:
    for key in given.model_dump(exclude_none=True):
        if not any(key in feature.options for feature in features):
            words = _APPLIES_TO[key]
            raise Refusal(f"`data.preprocess.{name}.{key}` is for {words}, which `{name}` does not have.")


def rescaled(name: str, given: Preprocess, features: list[Feature]) -> list[Feature]:
    """Returns the features with the given mean and std. A list runs through all their channels in turn."""
    if given.mean is None and given.std is None:
        return features
    counts = [feature.scaled_channels for feature in features]
    means, stds = (_spread(f"{name}.{key}", getattr(given, key), sum(counts)) for key in ("mean", "std"))
    changed, start = [], 0
    for feature, count in zip(features, counts, strict=True):
        if count:
            old, own = feature.value_scaling or Scaling((0.0,), (1.0,)), slice(start, start := start + count)
            repeats = count // len(old.mean)
            feature = feature.with_scaling(
                Scaling(means[own] or old.mean * repeats, stds[own] or old.std * repeats)
            )
        changed.append(feature)
    return changed


def _spread(key: str, values: float | list[float] | None, count: int) -> tuple[float, ...]:
    if values is None:
        return ()
    values = values if isinstance(values, list) else [values]
    if len(values) not in (1, count):
        raise Refusal(f"`data.preprocess.{key}` has {len(values)} values, but it takes 1 or {count}.")
    return tuple(values * (count // len(values)))
