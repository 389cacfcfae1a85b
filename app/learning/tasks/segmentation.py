"""Defines segmentation, which predicts one class for each pixel."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from PIL import Image

from app.data.dataset import Column
from app.data.images import image_at, mask_image, mask_key, mask_keys, mask_label
from app.errors import Refusal
from app.learning.features.base import squeezed
from app.learning.features.images import as_png
from app.learning.input_encoder import InputEncoder
from app.learning.samples import Samples
from app.learning.scaling import Floats, blocks, subsample
from app.learning.tasks.base import CLASS_LOSSES, Array, OutputColumns, Prediction, TargetRequest, repeated
from app.learning.tasks.classes import LogitsTask, SingleLabelTask, checked_classes, positive_place
from app.learning.tasks.scores import confusion_counts, ratio
from engine.errors import show_shape
from engine.train.examples import IGNORE_INDEX

if TYPE_CHECKING:
    from app.learning.draft import JobDraft

_SAMPLED_MASKS = 256
_HIGHEST_LEVEL = 65_535
_BLACK = "0"  # Nearly every palette has it, so it shows no likeness.
_SUGGESTED_SIDE = 128


def is_mask(column: Column) -> bool:
    is_whole_numbers = column.type == "array" and column.values.dtype.kind in "biu"
    return column.type == "mask" or (is_whole_numbers and len(squeezed(column.shape)) == 2)


@dataclass(frozen=True)
class Segmentation(SingleLabelTask):
    column: str
    classes: tuple[str, ...]
    """Lists the grey levels or colours, as the masks have them."""
    positive: int = 1
    image: str = ""
    """Names the column whose images the masks belong to."""
    size: tuple[int, int] = (1, 1)
    """Gives the masks' height and width, as the model has them."""
    counts: tuple[int, ...] = ()
    """Counts the pixels of each class in some training masks."""
    threshold: float | None = None
    void: tuple[str, ...] = ()
    """Lists the levels of pixels that are neither learnt nor scored."""
    colours: tuple[str, ...] = ()
    """Holds the colours of classes that are palette indices, so that masks saved otherwise can be scored."""
    task: Literal["segmentation"] = "segmentation"

    losses = CLASS_LOSSES
    is_per_row = False
    is_spatial = True
    aggregates_samples = True
    why_unexplained = (
        "A mask already shows where the model finds each class, so there is nothing to add to it."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (np.diff(self.class_keys) <= 0).any():
            raise ValueError("the classes of a mask are in order")
        for label in self.void:
            mask_key(label)  # It raises a ValueError for what is no level or colour.
        if len(self.colours) not in (0, len(self.classes)):
            raise ValueError("the classes are not described whole")

    @classmethod
    def recognizes(cls, columns: Sequence[Column]) -> bool:
        return len(columns) == 1 and is_mask(columns[0])

    @classmethod
    def of(cls, request: TargetRequest) -> Self:
        (column,) = request.columns
        if not is_mask(column):
            raise Refusal(
                f"Segmentation needs masks, but `{column.name}` holds {column.type}s. Upload `images/` and "
                "`masks/` in a zip, or an array of whole numbers that is rows × height × width."
            )
        classes = checked_classes(column.name, column.labels or _levels(column))
        place = positive_place(column.name, classes, request.positive)
        return cls(column.name, classes, place, void=column.spelling.gaps, colours=column.colours)

    def placed(self, encoders: Mapping[str, InputEncoder]) -> Self:
        for encoder in encoders.values():
            if len(encoder.shape) >= 2 and len(encoder.features) == 1:
                (feature,) = encoder.features
                sides = feature.shape if feature.is_image else encoder.shape
                return replace(self, image=feature.column, size=(sides[-2], sides[-1]))
        raise Refusal(f"The masks in `{self.column}` need an Input that takes their images.")

    def _matched_names(self, old: LogitsTask) -> tuple[Sequence[str], Sequence[str]]:
        """Returns the names to match classes by. Palettes have any order, so shared colours serve."""
        if isinstance(old, Segmentation):
            before, after = old.colours or old.classes, self.colours or self.classes
            are_distinct = all(len(set(each)) == len(each) for each in (before, after))
            if are_distinct and (set(before) & set(after)) - {_BLACK}:
                return before, after
        return super()._matched_names(old)

    def fitted(self, samples: Samples, normalize: bool, inputs: Sequence[Column]) -> Self:
        some = subsample(np.arange(len(samples)), _SAMPLED_MASKS)
        masks = (self.encode(samples[[n]]) for n in some)
        counts = sum(np.bincount(mask[mask != IGNORE_INDEX], minlength=len(self.classes)) for mask in masks)
        return replace(self, counts=tuple(np.asarray(counts).tolist()))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.classes), *self.size)

    @property
    def masked_column(self) -> str:
        return self.image

    @property
    def reply_size(self) -> int:
        return 1

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("accuracy", "iou", "dice")

    def encode(self, samples: Samples) -> Array:
        column = samples.dataset[self.column]
        if not is_mask(column):
            raise Refusal(f"The model needs masks in `{column.name}`, but here its type is {column.type}.")
        keys = np.stack([_resized(_keys_at(column, row), self.size) for row in samples.rows])
        known, classes = np.array(sorted(self._places(column).items())).T
        places = np.searchsorted(known, keys).clip(max=len(known) - 1)
        if (unknown := known[places] != keys).any():
            label = mask_label(int(keys[unknown][0]))
            raise Refusal(f"`{self.column}` has the class `{label}`, which the model was not trained on.")
        return np.asarray(classes[places])

    def _places(self, column: Column) -> dict[int, int]:
        """Returns the class of each of a column's keys: by its colour if all are known, or else by name."""
        names, drawn = self.classes, column.colours or column.labels
        by_colour = {colour: place for place, colour in enumerate(self.colours or self.classes)}
        places = {name: place for place, name in enumerate(names)}
        if drawn and len(by_colour) == len(names) and len(by_colour.keys() & drawn) == len(drawn):
            places = {name: by_colour[colour] for name, colour in zip(column.labels, drawn, strict=True)}
        places = (
            dict.fromkeys(self.void, IGNORE_INDEX)
            | places
            | dict.fromkeys(column.spelling.gaps, IGNORE_INDEX)
        )
        return {mask_key(name): place for name, place in places.items()}

    def naive(self, samples: Samples) -> Floats:
        return repeated(np.broadcast_to(self._priors()[:, np.newaxis, np.newaxis], self.shape), len(samples))

    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        counted = encoded != IGNORE_INDEX
        return confusion_counts(encoded[counted], self.chosen(outputs)[counted], len(self.classes))[
            np.newaxis
        ]

    def score(self, summary: Array) -> dict[str, float]:
        """Scores all pixels together, less the void. IoU and Dice are means over the classes that occur."""
        hits, true, predicted = summary.sum(axis=0)
        both = true + predicted
        return {
            "accuracy": float(hits.sum() / true.sum()),
            "iou": float(ratio(hits, both - hits)[both > 0].mean()),
            "dice": float(ratio(2 * hits, both)[both > 0].mean()),
        }

    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        """Returns a mask for each sample, at the size of its image."""
        column = samples.dataset[self.image]
        sizes = (
            image_at(column, row).size[::-1] if column.type == "image" else self.size for row in samples.rows
        )
        masks = map(_resized, self.class_keys[self.chosen(outputs)], sizes)
        return [{"mask": as_png(mask_image(keys))} for keys in masks]

    def tabulate(self, outputs: Floats, samples: Samples) -> OutputColumns:
        return {f"predicted {self.column}": [each["mask"] for each in self.decode(outputs, samples)]}

    @classmethod
    def propose(cls, draft: "JobDraft", columns: list[Column]) -> None:
        if not (images := draft.images_among(columns, may_be_thin=True)):
            return super().propose(draft, columns)
        reason = "A U-Net gives a class for every pixel."
        draft.use("u-net", reason, lr=3e-3, steps=800, epochs=range(3, 60), batch=8)
        draft.job["augmentation"] = {"flip": "horizontal", "shift": 0.1}
        draft.assign_inputs({"image": images[:1]}, images, columns)
        return draft.resize("image", images[0], _SUGGESTED_SIDE, multiple=4)  # The U-Net halves them twice.

    def monitor(self, validation: Samples) -> str:
        return "val_iou"

    @property
    def class_keys(self) -> Array:
        return np.array([mask_key(label) for label in self.classes], np.int32)


def _levels(column: Column) -> tuple[str, ...]:
    parts = (column.values[block] for block in blocks(len(column.values), math.prod(column.shape)))
    levels = np.unique(np.concatenate([np.unique(part) for part in parts])).astype(np.int64)
    levels = np.setdiff1d(levels, np.array([*map(mask_key, column.spelling.gaps)], np.int64))
    if not levels.size:
        return ()
    if levels[0] < 0 or levels[-1] > _HIGHEST_LEVEL:
        raise Refusal(
            f"The classes of a mask run from 0 to {_HIGHEST_LEVEL:,}, "
            f"but the {show_shape(column.shape)} arrays "
            f"of `{column.name}` have {levels[0]} to {levels[-1]}."
        )
    return tuple(map(str, levels))


def _keys_at(column: Column, row: int) -> Array:
    if column.type == "mask":
        return mask_keys(image_at(column, row))
    return np.asarray(column.values[row].reshape(squeezed(column.shape)), np.int32)


def _resized(keys: Array, size: tuple[int, int]) -> Array:
    return np.asarray(Image.fromarray(keys).resize(size[::-1], Image.Resampling.NEAREST))
