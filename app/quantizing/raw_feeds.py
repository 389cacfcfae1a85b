"""Gives a dataset's rows to an `onnx-raw` file as an app would, so that the whole file can be timed."""

import json
from collections.abc import Callable

import numpy as np
from onnx import ModelProto

from app.data.dataset import Column, Rows
from app.data.images import image_at, to_grey_or_rgb
from app.exporting.raw.model import SIGNATURE_KEY
from app.learning.samples import Samples
from app.quantizing.quantizer import Feed
from engine.kernels.dtypes import Array

_MAX_IMAGES = 8


def _strings(column: Column, rows: Rows) -> Array:
    return np.array(column.texts(rows), object)


def _numbers(column: Column, rows: Rows) -> Array:
    return np.asarray(column.values[rows], np.float64)


def _pixels(column: Column, rows: Rows) -> Array:
    return np.asarray(to_grey_or_rgb(image_at(column, int(rows[0])), 3))


_CELLS: dict[str, Callable[[Column, Rows], Array]] = {
    "number": _numbers,
    "category": _strings,
    "date": _strings,
    "image": _pixels,
}


def raw_feeds(model: ModelProto, samples: Samples) -> tuple[list[Feed], int] | None:
    """Returns the runs for the first samples and their number, or None if an input is more than a cell."""
    (signature,) = (json.loads(each.value) for each in model.metadata_props if each.key == SIGNATURE_KEY)
    kinds = {port["name"]: port["kind"] for port in signature["inputs"]}
    if samples.steps is not None or not _CELLS.keys() >= set(kinds.values()):
        return None
    # A file that takes an image answers for one row at a time.
    runs = samples.rows[:_MAX_IMAGES, np.newaxis] if "image" in kinds.values() else samples.rows[np.newaxis]
    feeds = [
        {name: _CELLS[kind](samples.dataset[name], rows) for name, kind in kinds.items()} for rows in runs
    ]
    return feeds, runs.size
