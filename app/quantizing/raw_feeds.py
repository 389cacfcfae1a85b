"""Gives a dataset's rows to an `onnx-raw` file as an app would, so that the whole file can be timed."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import ModelProto
from tokenizers import Tokenizer

from app.data.audio import Clip
from app.data.dataset import Column, Rows
from app.data.images import image_at, to_grey_or_rgb
from app.exporting.raw.model import SIGNATURE_KEY
from app.learning.samples import Samples
from app.quantizing.quantizer import Feed
from engine.kernels.dtypes import Array

_MAX_FILES = 8


def raw_feeds(model: ModelProto, files: Mapping[str, bytes], samples: Samples) -> tuple[list[Feed], int]:
    """Returns the runs for some of the samples, and their number of rows. `files` has any tokenizers.

    There are no runs if the samples are not whole rows, or if each of them lacks an image or a sound.
    """
    if samples.steps or samples.passages:
        return [], 0
    (signature,) = (json.loads(each.value) for each in model.metadata_props if each.key == SIGNATURE_KEY)
    ports = [(port, samples.dataset[port.get("column", port["name"])]) for port in signature["inputs"]]
    runs = samples.rows[np.newaxis]
    # A model that takes an image or a sound answers for one row at a time.
    if single := [column for port, column in ports if port["kind"] in ("image", "audio")]:
        is_whole = np.all([column.present(samples.rows) for column in single], axis=0)
        runs = samples.rows[is_whole][:_MAX_FILES, np.newaxis]
    return [
        {port["name"]: _cells(port, column, rows, files) for port, column in ports} for rows in runs
    ], runs.size


def _cells(port: Mapping[str, Any], column: Column, rows: Rows, files: Mapping[str, bytes]) -> Array:
    match port["kind"]:
        case "image":
            return np.asarray(to_grey_or_rgb(image_at(column, int(rows[0])), 3))
        case "audio":
            return np.concatenate(
                [*Clip.at(column, int(rows[0])).mono(port["sample_rate"])], dtype=np.float32
            )
        case "text":
            tokenizer = Tokenizer.from_buffer(files[port["tokenizer"]])
            return np.array([each.ids for each in tokenizer.encode_batch(column.texts(rows))], np.int64)
        case "category" | "date":
            return np.array(column.texts(rows), object)
        case _:
            return np.asarray(column.values[rows], port["type"]).reshape(len(rows), *port["shape"][1:])
