"""Checkpoints to and from files."""

from collections.abc import Container, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.checkpoints.codec import dump_recipe, load_recipe
from app.checkpoints.description import DAMAGED, description_in, metadata
from app.checkpoints.recipe import Recipe
from app.errors import Refusal, problem
from app.exporting.downloads import onnx_file, pytorch_zip
from app.jobs.memory import check_weights
from app.learning.ends import Ends
from app.store import Store
from app.store.chunks import Lease
from app.store.models import SavedModel
from app.store.tables import BACKBONE, INIT_REPORT, CheckpointRow, Part
from engine.document import setup
from engine.formats import TensorFile, open_weights, write_npz, write_safetensors
from engine.layers.network import Network
from engine.layers.state import LoadReport

_MOST_GUESSES = 100


def download(store: Store, checkpoint: CheckpointRow, file_format: str) -> Iterator[bytes]:
    lease = store.checkpoints.open(checkpoint.id)
    if file_format == "npz":
        return holding(lease, write_npz(lease.streams()))
    model = store.models.get(checkpoint.model_id, checkpoint.model_version)
    # The notes say how the weights came to this server.
    recipe = {key: value for key, value in checkpoint.recipe.items() if key not in (BACKBONE, INIT_REPORT)}
    described = metadata(model.name, model.graph, recipe)
    if file_format == "safetensors":
        return holding(lease, write_safetensors(lease.streams(), described))
    write = {"onnx": onnx_file, "pytorch": pytorch_zip}[file_format]
    return holding(lease, write(lease, model.graph, load_recipe(checkpoint.recipe), described))


def holding(lease: Lease, pieces: Iterator[bytes]) -> Iterator[bytes]:
    with lease:
        yield from pieces


def upload(
    store: Store, path: Path, model: SavedModel, name: str | None, move: bool, *, strict: bool
) -> CheckpointRow:
    """Add a file of weights to a model by name. Unless strict, what the file lacks starts afresh."""
    file = open_weights(path)
    recipe = _recipe_for(model.graph, file)
    network = recipe.network(model.graph)
    check_weights(network)
    report = network.check_states(file.shapes)
    if not report.exact:
        _check_partial(report, file, strict)
        network.initialize(seed=0)
    noted = dump_recipe(recipe) | {INIT_REPORT: init_report_of(report)}
    with _written(store, file, network, set(report.loaded)) as lease:
        return store.checkpoints.add(model, noted, lease, name, move)


def init_report_of(report: LoadReport) -> dict[str, list[str]]:
    return {key: list(getattr(report, key)) for key in ("loaded", "missing", "unused", "misshapen")}


def _check_partial(report: LoadReport, file: TensorFile, strict: bool) -> None:
    # A batch norm's counter has no shape, so it would fit any other's.
    if not any(file.shapes[name] for name in report.loaded):
        raise Refusal(f"No weight in this file fits the model by name and shape. {report.describe()}")
    if strict:
        total = len(report.loaded) + len(report.missing) + len(report.misshapen)
        misfit = f"These weights do not fit the model exactly. {report.describe()}"
        raise Refusal(
            f"{misfit} With `strict` off, {len(report.loaded):,} of its {total:,} tensors would be loaded.",
            [problem("partial_fit", misfit)],
        )


def import_model(store: Store, path: Path) -> tuple[SavedModel, CheckpointRow]:
    """Restore a model and its checkpoint from one of our downloads."""
    file = open_weights(path)
    if (found := description_in(file.metadata)) is None:
        raise Refusal(
            "This file has weights but no model; only Layersmith's safetensors downloads have both. "
            "Make the model first, then upload the file as a checkpoint of it."
        )
    network = found.recipe.network(found.graph)
    if not found.recipe.suits(network):
        raise Refusal(DAMAGED)
    with stored(store, file, network) as lease:
        return store.checkpoints.add_with_model(found.name, found.graph, dump_recipe(found.recipe), lease)


def _recipe_for(graph: dict[str, Any], file: TensorFile) -> Recipe:
    """The first recipe under which the graph takes exactly these weights, or else the nearest miss."""
    nearest = None
    for recipe in islice(_candidates(graph, file), _MOST_GUESSES):
        network = setup(graph, recipe.args, recipe.binding).network
        if network is not None and recipe.suits(network):
            fitting = network.check_states(file.shapes)
            if fitting.exact:
                return recipe
            if nearest is None or len(fitting.loaded) > nearest[0]:
                nearest = len(fitting.loaded), recipe
    return nearest[1] if nearest else Recipe()


def _candidates(graph: dict[str, Any], file: TensorFile) -> Iterator[Recipe]:
    if found := description_in(file.metadata):
        yield found.recipe
        yield replace(found.recipe, args={})
    yield Recipe()
    # A model that takes its sizes from data has none here, but they show in the weights: (outputs, inputs).
    ends = Ends.of(graph, {})
    if len(ends.outputs) != 1:
        return
    matrices = [shape for shape in file.shapes.values() if len(shape) > 1]
    sizes = sorted({shape[0] for shape in matrices})
    for vocabulary, size in product(sizes[::-1] if ends.integers else [0], sizes):
        yield Recipe({}, {}, {ends.outputs[0]: (size,)}, dict.fromkeys(ends.integers, vocabulary))
    if list(ends.inputs.values()) == [None]:
        for shape, size in product(sorted({shape[1:2] for shape in matrices}), sizes):
            yield Recipe({}, dict.fromkeys(ends.inputs, shape), {ends.outputs[0]: (size,)})


def stored(store: Store, file: TensorFile, network: Network) -> AbstractContextManager[Lease]:
    """The file's tensors as chunks. They must be exactly the network's."""
    fitting = network.check_states(file.shapes)
    if not fitting.exact:
        raise Refusal(f"These weights do not fit the model. {fitting.describe()}")
    return _written(store, file, network, file.shapes)


@contextmanager
def _written(store: Store, file: TensorFile, network: Network, loaded: Container[str]) -> Iterator[Lease]:
    """One tensor is read at a time. Those that are not loaded are the network's own."""
    tensors = (
        (name, _read(file, name, state.dtype.name) if name in loaded else state.numpy(), state.trainable)
        for name, state in network.named_states().items()
    )
    try:
        with store.chunks.lease() as lease:
            store.chunks.put(lease, Part.WEIGHTS, tensors)
            yield lease
    finally:
        store.chunks.reclaim()


def _read(file: TensorFile, name: str, dtype: str) -> NDArray[Any]:
    values = file.read(name)
    if not np.can_cast(values.dtype, dtype, "same_kind"):
        raise Refusal(f"`{name}` is {values.dtype} in the file, but the model needs {dtype}.")
    with np.errstate(over="ignore"):
        values = values.astype(dtype, copy=False)
    if not np.isfinite(values).all():
        raise Refusal(f"`{name}` holds NaN or infinity, so these weights cannot be used.")
    return values
