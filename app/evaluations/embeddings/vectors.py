"""Embeds as many of a dataset's samples as a bounded time and memory allow."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import uuid4

import numpy as np

from app.common.disk import sync
from app.data.dataset import Rows
from app.errors import Refusal
from app.inference.held_out import Encode
from app.inference.predicting import Model
from app.inference.scoring import OVERFLOW
from app.learning.runtime import batch_size_for, parts
from app.learning.samples import Samples
from app.learning.scaling import Floats
from app.learning.tasks.base import Array
from engine.train.ensemble_predictor import MEMBER

MAX_SECONDS = 30
MAX_VALUES = 1 << 25
ALL_MEMBERS = -1


@dataclass(frozen=True)
class Vectors:
    values: Floats
    """Holds the embeddings by sample, member and value."""
    members: Rows
    """Holds for each sample the one member that is scored on it, out of fold, or else ALL_MEMBERS."""


@np.errstate(over="ignore")  # What overflows is refused.
def embed_first(model: Model, layer: str, samples: Samples, encode: Encode) -> Vectors:
    """Returns the embeddings of the first samples, which are all unless time or memory runs out."""
    preprocessing, predictors = model.preprocessing(None), model.predictor.members
    shape = (len(predictors), math.prod(model.predictor.shape_of(layer)))
    count = min(len(samples), max(1, MAX_VALUES // math.prod(shape)))
    values, members = np.empty((count, *shape), np.float32), np.full(count, ALL_MEMBERS)
    batch_size, largest = batch_size_for(preprocessing), parts(preprocessing, count)[0].stop
    done, size, began = 0, batch_size, time.monotonic()
    while done < count and size:
        part = slice(done, done := min(count, done + min(size, largest)))
        examples = encode(samples[part], None)
        inputs = dict(examples.inputs)
        if MEMBER in inputs:
            members[part] = inputs.pop(MEMBER)[examples.row_numbers()]
        for number, predictor in enumerate(predictors):
            values[part, number] = predictor.embed(replace(examples, inputs=inputs), batch_size, layer)
        if not np.isfinite(values[part]).all():
            raise Refusal(OVERFLOW)
        samples.dataset.release_pages()
        # Long runs repay length buckets, so they grow for as long as the time that is left allows.
        affordable = done * (MAX_SECONDS / max(time.monotonic() - began, 1e-3) - 1)
        size = batch_size * max(0, math.ceil(min(done, affordable) / batch_size))
    return Vectors(values[:done], members[:done])


def keep_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """Writes a file of arrays whole or not at all, since another process may be reading it."""
    draft = path.with_name(f"{uuid4().hex}.npz")
    try:
        np.savez(draft, allow_pickle=False, **arrays)
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def kept_arrays(path: Path) -> dict[str, Array] | None:
    if not path.exists():
        return None
    with np.load(path) as file:
        return dict(file)
