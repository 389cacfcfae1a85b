"""Makes and scores a variant, in a process of its own."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from app.data.uploads import ReportProgress
from app.exporting.raw.archive import unzipped, zipped
from app.exporting.raw.model import raw_suffix
from app.inference.held_out import EvaluationOptions, encoder_for, rows_to_evaluate
from app.learning.preprocessing import Preprocessing
from app.learning.recipe import Recipe
from app.learning.runtime import batch_size_for
from app.learning.samples import Samples
from app.quantizing.calibration import calibration_samples
from app.quantizing.drawbacks import drawbacks
from app.quantizing.grafting import NetworkPorts, grafted
from app.quantizing.quantizer import Feed, folded, needs_calibration, quantized
from app.quantizing.raw_feeds import raw_feeds
from app.quantizing.scoring import compared
from app.quantizing.sessions import NetworkSession, seconds_for
from engine.train.examples import Examples

_QUANTIZED, _SCORED = 0.2, 0.9  # of the whole task


def make_variant(
    original_path: Path,
    variant_path: Path,
    recipe: Recipe,
    asked: EvaluationOptions,
    folder: Path,
    training_folder: Path | None,
    threads: int | None,
    progress: ReportProgress,
) -> dict[str, Any]:
    """Writes the variant, and returns how that file compares with the original."""
    tempfile.tempdir = str(variant_path.parent)  # What the quantiser leaves there goes even after a kill.
    logging.disable(logging.WARNING)  # Its advice is for whoever calls it.
    onnxruntime.set_default_logger_severity(3)
    split, samples, warnings = rows_to_evaluate(recipe, folder, asked)
    encode = encoder_for(recipe, samples.dataset, asked.dataset_id, split)
    (original, files), preprocessing = _opened(original_path, recipe), recipe.for_rows(None)
    ports = NetworkPorts(original, recipe)
    scratch = variant_path.with_name("network.onnx")
    network, calibration = folded(ports.network_of(original), scratch), samples[:0]
    if needs_calibration(network):
        calibration, samples, notes = calibration_samples(recipe, samples, asked.dataset_id, training_folder)
        warnings += notes
    network = quantized(network, _feeds(preprocessing, ports, calibration, progress), scratch)
    onnx.save(grafted(original, network), variant_path)
    del network
    progress(_QUANTIZED)
    models, size = (onnx.load(variant_path), original), batch_size_for(preprocessing)
    found = compared(
        [NetworkSession(each, ports, size, threads) for each in models],
        recipe,
        samples,
        encode,
        lambda share: progress(_QUANTIZED + (_SCORED - _QUANTIZED) * share),
    )
    speeds, notes = _speeds(models, files, preprocessing, ports, samples[:size])
    if files:
        variant_path.write_bytes(b"".join(zipped([variant_path.read_bytes()], files)))
    for name, path, speed in zip(("int8", "original"), (variant_path, original_path), speeds, strict=True):
        found[name] = {"size": path.stat().st_size, "rows_per_second": speed}
    return found | {"warnings": [*drawbacks(found), *warnings, *found["warnings"], *notes]}


def _opened(path: Path, recipe: Recipe) -> tuple[onnx.ModelProto, dict[str, bytes]]:
    """Returns the model of an `onnx-raw` download, and any files that go with it."""
    if raw_suffix(recipe) == "onnx":
        return onnx.load(path), {}
    content, files = unzipped(path)
    return onnx.load_from_string(content), files


def _feed(preprocessing: Preprocessing, ports: NetworkPorts, samples: Samples) -> Feed:
    return ports.feed(Examples(preprocessing.encode(samples)).take(np.arange(len(samples))).inputs)


def _feeds(
    preprocessing: Preprocessing, ports: NetworkPorts, samples: Samples, progress: ReportProgress
) -> Iterator[Feed]:
    size = batch_size_for(preprocessing)
    for start in range(0, len(samples), size):
        yield _feed(preprocessing, ports, samples[start : start + size])
        progress(_QUANTIZED * start / len(samples))


def _speeds(
    models: Sequence[onnx.ModelProto],
    files: dict[str, bytes],
    preprocessing: Preprocessing,
    ports: NetworkPorts,
    samples: Samples,
) -> tuple[list[float], list[str]]:
    """Returns each model's rows a second, and what to know of them."""
    feeds, rows = raw_feeds(models[0], files, samples)
    if feeds:
        return [rows / each for each in seconds_for(models, feeds)], []
    feeds = [_feed(preprocessing, ports, samples)]
    seconds = seconds_for([*map(ports.network_of, models)], feeds)
    note = "The speeds are those of the networks alone, without the steps before and after them."
    return [len(samples) / each for each in seconds], [note]
