"""Defines the views of tasks whose answer is as large as their input: masks and reconstructions."""

from functools import cached_property

import numpy as np
from PIL import Image

from app.data.browsing import VOID_COLOUR, class_colour
from app.data.dataset import Rows
from app.data.images import for_display, image_at
from app.learning.features.base import squeezed
from app.learning.features.images import WHITE
from app.learning.input_encoder import InputEncoder
from app.learning.samples import Flags
from app.learning.scaling import Floats
from app.learning.tasks.base import Array, OutputColumns
from app.learning.tasks.reconstruction import Reconstruction
from app.learning.tasks.scores import ratio
from app.learning.tasks.segmentation import Segmentation
from app.learning.tasks.views.base import MAX_ARRAY_VALUES, EvaluationView, Json, SampleFilter, scan
from app.learning.tasks.views.classes import matching
from app.learning.timeline import Timeline
from engine.train.examples import IGNORE_INDEX

_WRONG_COLOUR = (255, 214, 0)
_OPACITY = 140
_FAINT = 64


class SegmentationView(EvaluationView[Segmentation], task="segmentation"):
    """Shows an evaluation of masks by the share of wrong pixels. Counts are of pixels, less the void."""

    @classmethod
    def keep(cls, target: Segmentation, outputs: Floats, encoded: Array, summary: Array) -> dict[str, Array]:
        chosen, size = target.chosen(outputs), len(target.classes)
        counted = encoded != IGNORE_INDEX
        # Each image's own confusion matrix, without its empty cells.
        pairs = [
            np.unique(each[each >= 0], return_counts=True)
            for each in np.where(counted, encoded * size + chosen, -1)
        ]
        return {
            "masks": chosen.astype(np.min_scalar_type(size - 1)),
            "cells": np.vstack([np.stack([*divmod(keys, size), counts], 1) for keys, counts in pairs]),
            "cell-counts": np.array([len(keys) for keys, _ in pairs]),
            "error": ratio((counted & (chosen != encoded)).sum(axis=(1, 2)), counted.sum(axis=(1, 2))),
        }

    @classmethod
    def describe(cls, target: Segmentation, timeline: Timeline | None) -> Json:
        colours = [f"#{bytes(class_colour(place)).hex()}" for place in range(len(target.classes))]
        return {"has_pictures": True, "colours": colours}

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum(np.concatenate([[0], self.arrays["cell-counts"]]))

    def ranked(self, row_filter: SampleFilter) -> Rows:
        """Returns the images with such pixels, those with the most first."""
        if row_filter == SampleFilter():
            return super().ranked(row_filter)
        actual, predicted, counts = self.arrays["cells"].T
        flags: Flags = matching(
            row_filter, self.classes, actual.__eq__, predicted.__eq__, lambda: actual != predicted
        )
        pixels = np.diff(np.concatenate([[0], np.cumsum(counts * flags, dtype=np.int64)])[self._starts])
        return np.argsort(-pixels, kind="stable")[: np.count_nonzero(pixels)]

    def counts(self) -> Array:
        actual, predicted, counts = self.confusion().T
        parts = ((actual, counts * (actual == predicted)), (actual, counts), (predicted, counts))
        return np.array([np.bincount(*part, minlength=len(self.classes)) for part in parts], np.int64)

    def confusion(self) -> Array:
        size, keys = len(self.classes), np.empty(0, np.int64)
        counts: Array = np.empty(0)
        for (cells,) in scan(self.arrays["cells"]):
            more = cells[:, 0].astype(np.int64) * size + cells[:, 1]
            keys, places = np.unique(np.concatenate([keys, more]), return_inverse=True)
            counts = np.bincount(places, np.concatenate([counts, cells[:, 2]]))
        return np.stack([*np.divmod(keys, size), counts.astype(np.int64)], axis=1)

    def answers(self, places: Rows) -> list[Json]:
        found = (self.arrays["cells"][self._starts[place] : self._starts[place + 1]] for place in places)
        return [
            {
                "actual": [self.classes[each] for each in np.unique(cells[:, 0])],
                "predicted": [self.classes[each] for each in np.unique(cells[:, 1])],
            }
            for cells in found
        ]

    def tabulate(self, places: Rows) -> OutputColumns:
        return {"share of wrong pixels": self.arrays["error"][places].tolist()}

    def image(self, place: int, kind: str, size: int) -> Image.Image:
        """Draws a mask over its image. The first class, most often the background, stays clear."""
        image = self._ground(place, size).convert("RGBA")
        image.thumbnail((size, size))
        predicted = self.arrays["masks"][place]
        mask = predicted if kind == "predicted" else self.target.encode(self.samples[[place]])[0]
        colours = [class_colour(each) for each in range(len(self.classes))]
        if kind == "difference":
            is_wrong = (mask != predicted) & (mask != IGNORE_INDEX)
            mask, colours = is_wrong.astype(np.uint8), [colours[0], _WRONG_COLOUR]
        elif kind != "predicted":
            mask, colours = np.where(mask == IGNORE_INDEX, len(colours), mask), [*colours, VOID_COLOUR]
        layer = np.array(
            [(*colour, _OPACITY if place else 0) for place, colour in enumerate(colours)], np.uint8
        )
        image.alpha_composite(Image.fromarray(layer[mask]).resize(image.size, Image.Resampling.NEAREST))
        return image.convert("RGB")

    def _ground(self, place: int, size: int) -> Image.Image:
        """Returns the image in grey, so that the only colours are the mask's."""
        column, row = self.samples.dataset[self.target.image], int(self.samples[[place]].rows[0])
        if column.type == "image":
            return for_display(image_at(column, row, size)).convert("L")
        levels = column.values[row].reshape(-1, *self.target.size).mean(axis=0)
        return _drawn((levels - levels.min()) * WHITE / (np.ptp(levels) or 1))


class ReconstructionView(EvaluationView[Reconstruction], task="reconstruction"):
    """Shows reconstructions by the root mean square difference of the preprocessed values."""

    @classmethod
    def keep(
        cls, target: Reconstruction, outputs: Floats, encoded: Array, summary: Array
    ) -> dict[str, Array]:
        is_image = target.feed.features[0].is_image and _is_drawn(target.feed)
        if is_image:  # It is only ever drawn, so a byte a level is enough.
            outputs = np.rint(target.feed.features[0].decoded(outputs).clip(0, WHITE)).astype(np.uint8)
        return {"levels" if is_image else "outputs": outputs, "error": np.sqrt(summary[:, 0])}

    @classmethod
    def describe(cls, target: Reconstruction, timeline: Timeline | None) -> Json:
        columns = list(dict.fromkeys(each.column for each in target.feed.features))
        return {"columns": columns, "has_pictures": _is_drawn(target.feed)}

    def _restored(self, places: Rows) -> OutputColumns:
        """Returns the columns that can be told from the outputs, less the images."""
        encoder = self.target.feed
        if _is_drawn(encoder) or not len(places):
            return {}
        images = {each.column for each in encoder.features if each.is_image}
        cells = encoder.restore(self.arrays["outputs"][places])
        return {name: values for name, values in cells.items() if name not in images}

    def answers(self, places: Rows) -> list[Json]:
        cells = self._restored(places)
        return [
            {"reconstruction": {name: _cut(values[index]) for name, values in cells.items()} or None}
            for index in range(len(places))
        ]

    def tabulate(self, places: Rows) -> OutputColumns:
        cells = {
            f"reconstructed {name}": values
            for name, values in self._restored(places).items()
            if not isinstance(values[0], list)
        }
        return cells | {"reconstruction error": self.arrays["error"][places].tolist()}

    def image(self, place: int, kind: str, size: int) -> Image.Image:
        """Draws the input as the model saw it, its reconstruction or their difference, all on one scale."""
        encoder = self.target.feed
        if not _is_drawn(encoder):
            return super().image(place, kind, size)
        actual = encoder.features[0].decoded(self.target.encode(self.samples[[place]]))[0]
        if "levels" in self.arrays:
            predicted, brightest = self.arrays["levels"][place], float(actual.max())
            darkest, spread = 0.0, brightest if 1 <= brightest < _FAINT else WHITE
        else:
            predicted = encoder.features[0].decoded(self.arrays["outputs"][[place]])[0]
            darkest, spread = float(actual.min()), float(np.ptp(actual)) or 1.0
        views = {
            "actual": actual - darkest,
            "predicted": predicted - darkest,
            "difference": abs(predicted - actual),
        }
        image = _drawn(views[kind] * (WHITE / spread))
        image.thumbnail((size, size))
        return image


def _is_drawn(encoder: InputEncoder) -> bool:
    """Returns whether an Input is one image, or one array that has the shape of an image."""
    first, *others = encoder.features
    shape = squeezed(first.shape)
    return not others and (first.is_image or len(shape) == 2 or (len(shape), shape[:1]) == (3, (3,)))


def _drawn(levels: Floats) -> Image.Image:
    channels = np.rint(levels.clip(0, WHITE)).astype(np.uint8).reshape(-1, *levels.shape[-2:])
    return Image.fromarray(channels[0] if len(channels) == 1 else np.moveaxis(channels, 0, -1))


def _cut(cell: object) -> object:
    is_long = isinstance(cell, list) and np.size(cell) > MAX_ARRAY_VALUES
    return np.ravel(np.array(cell))[:MAX_ARRAY_VALUES].tolist() if is_long else cell
