"""Turns rows, files or tensors into embeddings: one vector for each sample."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from app.errors import Refusal
from app.inference.embedding_files import WRITERS, Format, Keys
from app.inference.files import PredictionFile, file_names
from app.inference.predicting import Model, check_reply_size
from app.inference.uploads import Files, read_uploads
from app.learning import runtime
from app.learning.samples import Samples
from app.learning.scaling import Floats, blocks
from app.limits import DOWNLOAD_CELLS
from engine.train import Examples
from engine.train.examples import BATCH_SIZE


@dataclass(frozen=True)
class Source:
    """Holds what a request sent, which is one of these."""

    rows: list[dict[str, Any]] | None = None
    tensors: dict[str, Any] | None = None
    files: Files | None = None


@dataclass(frozen=True)
class _Embeddings:
    count: int
    blocks: Iterator[Floats]
    """They are computed as they are read."""
    warnings: list[str] = field(default_factory=list)
    keys: Keys = field(default_factory=dict)
    """These columns tell which part of the input each is of."""


def embed(model: Model, source: Source, layer: str | None) -> dict[str, Any]:
    layer = _layer(model, layer)
    found = _embeddings(model, source, layer)
    advice = "Send fewer at a time, or ask for a file with `format`."
    check_reply_size(found.count, _width(model, layer), advice, "Choose a smaller `layer`.")
    names = {"files": found.keys["file"].tolist()} if "file" in found.keys else {}
    return {"layer": layer, "embeddings": found.blocks, **names, "warnings": found.warnings}


def embed_to_file(
    model: Model, source: Source, layer: str | None, form: Format, folder: Path
) -> PredictionFile:
    layer = _layer(model, layer)
    found, width = _embeddings(model, source, layer), _width(model, layer)
    if found.count * width > DOWNLOAD_CELLS.maximum:
        subject = f"An embedding of {width:,} values for each of {found.count:,} samples is"
        raise Refusal(DOWNLOAD_CELLS.passed(subject, "Send the input in parts, or choose a smaller `layer`."))
    write, media_type = WRITERS[form]
    write(path := folder / "embeddings", (found.count, width), found.blocks, found.keys)
    return PredictionFile(path, f".{form}", media_type, found.warnings)


def _layer(model: Model, asked: str | None) -> str:
    if asked is None and model.generator:
        raise Refusal(
            "A language model has a vector for each token, and none for a whole text. Name a `layer` to get "
            "them all, or embed texts with a backbone such as MiniLM."
        )
    return model.predictor.embedding_layer if asked is None else asked


def _width(model: Model, layer: str) -> int:
    return math.prod(model.predictor.shape_of(layer)) * len(model.predictor.members)


def _vectors(model: Model, layer: str, examples: Examples, batch_size: int = BATCH_SIZE) -> runtime.Arrays:
    # Each member has a space of its own, in which a mean with the others would mean nothing.
    members = [member.embed(examples, batch_size, layer) for member in model.predictor.members]
    return {layer: np.concatenate(members, axis=1)}


def _embeddings(model: Model, source: Source, layer: str) -> _Embeddings:
    if source.tensors is not None:
        inputs = model.batches(source.tensors)
        rows = Examples(inputs).row_numbers()
        parts = (Examples(inputs).take(rows[part]) for part in blocks(len(rows), _width(model, layer)))
        return _Embeddings(
            len(rows), (runtime.checked(each, _vectors(model, layer, each))[layer] for each in parts)
        )
    if source.files is None:
        return _of_samples(model, model.samples(source.rows or []), layer, [], {})
    preprocessing, read = model.preprocessing(None), read_uploads(source.files, model.reader)
    samples, keys = preprocessing.to_predict(read.dataset), Keys()
    if read.lines is not None and read.table is not None:
        keys["line"] = read.lines[samples.rows]
    if names := file_names(read.dataset):
        keys["file"] = np.array(names, object)[samples.rows]
    return _of_samples(model, samples, layer, read.warnings, keys)


def _of_samples(model: Model, samples: Samples, layer: str, warnings: list[str], keys: Keys) -> _Embeddings:
    preprocessing = model.preprocessing(None)
    parts = runtime.run_in_parts(
        preprocessing, samples, partial(_vectors, model, layer), _width(model, layer)
    )
    return _Embeddings(
        len(samples),
        (results[layer] for _, results in parts),
        runtime.warnings_for(preprocessing, samples) + warnings,
        {"row": samples.rows, **keys},
    )
