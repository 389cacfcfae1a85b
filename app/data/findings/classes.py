"""Finds classes of a target that have too few rows to be learnt."""

from app.data.box_profile import class_counts
from app.data.codes import label_counts
from app.data.dataset import MAX_CLASSES, Column, Dataset, number_label
from app.data.scanning import count_values
from app.data.targets import infer_target_kind

_MIN_ROWS = 10
_MIN_SHARE_OF_AVERAGE = 0.05
_MAX_SHOWN = 8


def rare_classes(target: Column, dataset: Dataset) -> str | None:
    counts = _class_counts(target, dataset)
    if not counts:
        return None
    minimum = max(_MIN_ROWS, _MIN_SHARE_OF_AVERAGE * sum(counts.values()) / len(counts))
    rare = sorted((count, label) for label, count in counts.items() if count < minimum)
    if not rare:
        return None
    shown = ", ".join(f"`{label}` ({count:,})" for count, label in rare[:_MAX_SHOWN])
    rest = f" and {len(rare) - _MAX_SHOWN:,} more" if len(rare) > _MAX_SHOWN else ""
    what = "boxes" if target.type == "boxes" else "rows"
    return (
        f"`{target.name}` has few {what} to train on for {shown}{rest}, of {sum(counts.values()):,} in all. "
        "Little can be learnt from so few. Gather more, or merge classes."
    )


def _class_counts(target: Column, dataset: Dataset) -> dict[str, int]:
    """Returns each class's training rows, for a category or for numbers that a job takes for classes."""
    span = dataset.span("train" if "train" in dataset.splits else None)
    if target.type == "category":
        return label_counts(target, slice(span.start, span.stop))
    if target.type == "boxes":
        return class_counts(target, span)
    if target.type != "number" or not infer_target_kind(target, dataset).are_classes:
        return {}
    counts = count_values(target.values[span.start : span.stop], MAX_CLASSES) or {}
    return {number_label(value): count for value, count in counts.items()}
