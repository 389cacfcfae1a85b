"""Downloads a stored checkpoint as a file, and stores an uploaded file as a checkpoint."""

from collections.abc import Callable, Container, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.checkpoints.metadata import DAMAGED, dump_metadata, load_metadata
from app.checkpoints.thresholds import recipe_in_use
from app.checkpoints.weight_size import check_weights
from app.errors import Refusal, problem
from app.exporting.downloads import onnx_file, pytorch_zip, raw_onnx_file
from app.exporting.merging import MergedCheckpoint
from app.exporting.web_demo import web_demo_zip
from app.learning.recipe import Recipe, invalid_model_refusal
from app.learning.recipe_codec import dump_recipe
from app.learning.splits import MAX_FOLDS
from app.store import Store
from app.store.chunks import Lease
from app.store.models import SavedModel
from app.store.tables import BACKBONE, INIT_REPORT, CheckpointRow, Part
from engine.document import setup
from engine.document.signature import ModelSignature
from engine.formats import StreamedTensor, TensorFile, open_weights, write_npz, write_safetensors
from engine.layers.ensemble import Ensemble, count_members, of_all_members
from engine.layers.layer import Layer
from engine.layers.lora import lacks_only_adapters
from engine.layers.state import LoadReport, draw_afresh

_MAX_GUESSES = 100


@dataclass(frozen=True)
class Download:
    size: int
    chunks: Generator[bytes]


def download(store: Store, checkpoint: CheckpointRow, file_format: str) -> Download:
    lease = store.checkpoints.open(checkpoint.id)
    if file_format == "npz":
        return checked_download(lease, lambda: write_npz(lease.streams()))
    model = store.models.get(checkpoint.model_id, checkpoint.model_version)
    # The notes say how the weights came to this server.
    recipe = {key: value for key, value in checkpoint.recipe.items() if key not in (BACKBONE, INIT_REPORT)}
    if BACKBONE in checkpoint.recipe:  # It has seen no row of any dataset here.
        recipe["lineage"] = []
    if checkpoint.threshold is not None:
        recipe["preprocessing"] = dump_recipe(recipe_in_use(checkpoint))["preprocessing"]
    if file_format == "safetensors":
        described = dump_metadata(model.name, model.graph, recipe)
        return checked_download(lease, lambda: write_safetensors(lease.streams(), described))
    plain = MergedCheckpoint(lease, model.graph, in_use := recipe_in_use(checkpoint))
    if file_format == "web-demo":
        return checked_download(lease, lambda: web_demo_zip(plain, in_use, checkpoint.name or model.name))
    write = {"onnx": onnx_file, "onnx-raw": raw_onnx_file, "pytorch": pytorch_zip}[file_format]
    described = dump_metadata(model.name, plain.graph, recipe)
    return checked_download(lease, lambda: write(plain, in_use, described))


def checked_download(lease: Lease, write: Callable[[], Iterator[bytes]]) -> Download:
    """Returns a download after a dry run, which finds its size and refuses damage before a reply begins."""
    try:
        return Download(sum(map(len, write())), _holding(lease, write))
    except BaseException:
        with lease:
            raise


def _holding(lease: Lease, write: Callable[[], Iterator[bytes]]) -> Generator[bytes]:
    with lease:
        yield from write()


def upload(
    store: Store, path: Path, model: SavedModel, name: str | None, move: bool, *, strict: bool
) -> CheckpointRow:
    """Adds a file of weights to a model by name. Unless strict, what the file lacks starts afresh."""
    file = open_weights(path)
    recipe, report = _best_fit(model.graph, file)
    network = recipe.ensemble(model.graph)
    check_weights(network)
    if not report.exact:
        is_enough = lacks_only_adapters(network, report) or _lacks_only_the_loss(network, report)
        _check_partial(report, file, strict and not is_enough)
        _draw_the_rest(network, report)
    if found := load_metadata(file.metadata):  # Its lineage holds, even if its preprocessing does not.
        recipe = replace(recipe, lineage=found.recipe.lineage)
    with _written(store, file, network, set(report.loaded)) as lease:
        noted = _with_known_lineage(store, recipe, lease, report.loaded) | {
            INIT_REPORT: init_report_of(report)
        }
        return store.checkpoints.add(model, noted, lease, name, move)


def _lacks_only_the_loss(ensemble: Ensemble, report: LoadReport) -> bool:
    """Returns whether just the tensors of the loss's own layers are missing, as in a PyTorch download."""
    own = of_all_members([dict.fromkeys(each.loss_states) for each in ensemble.networks])
    return bool(report.missing) and not (report.unused or report.misshapen or report.missing - own.keys())


def _draw_the_rest(network: Layer, report: LoadReport) -> None:
    states = network.named_states()
    draw_afresh({name: states[name] for name in (*report.missing, *report.misshapen)}, seed=0)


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
    """Restores a model and its checkpoint from one of our downloads."""
    file = open_weights(path)
    if (found := load_metadata(file.metadata)) is None:
        raise Refusal(
            "This file has weights but no model; only Layersmith's safetensors downloads have both. "
            "If it is from transformers, import it together with its `config.json`. "
            "Otherwise make the model first, then upload the file as a checkpoint of it."
        )
    ensemble = found.recipe.ensemble(found.graph)
    if not found.recipe.suits(ensemble.networks[0]):
        raise Refusal(DAMAGED)
    writing: AbstractContextManager[Lease]
    if _lacks_only_the_loss(ensemble, report := ensemble.check_states(file.shapes)):
        check_weights(ensemble)
        _draw_the_rest(ensemble, report)
        writing, notes = _written(store, file, ensemble, file.shapes), {INIT_REPORT: init_report_of(report)}
    else:
        writing, notes = stored(store, file, ensemble), {}
    with writing as lease:
        recipe = _with_known_lineage(store, found.recipe, lease, file.shapes) | notes
        return store.checkpoints.add_with_model(found.name, found.graph, recipe, lease)


def _with_known_lineage(store: Store, recipe: Recipe, lease: Lease, loaded: Container[str]) -> dict[str, Any]:
    """Returns the recipe as JSON. Weights that came from this server get their exact lineage back."""
    original = store.checkpoints.with_tensors([each for each in lease.tensors if each.name in loaded])
    lineage = original.recipe.get("lineage") if original else None
    return dump_recipe(recipe) | ({"lineage": lineage} if lineage else {})


def _best_fit(graph: dict[str, Any], file: TensorFile) -> tuple[Recipe, LoadReport]:
    """Returns the first recipe under which the graph takes exactly these weights, else the nearest miss."""
    nearest: tuple[Recipe, LoadReport] | None = None
    for recipe in islice(_candidates(graph, file), _MAX_GUESSES):
        network = setup(graph, recipe.args, recipe.binding).network
        if network is None or not recipe.suits(network):
            continue
        # A file without our metadata shows an ensemble only by its names.
        for members in dict.fromkeys((recipe.members, min(count_members(file.shapes), MAX_FOLDS))):
            fitting = Ensemble([network] * members).check_states(file.shapes)
            if nearest is None or fitting.exact or len(fitting.loaded) > len(nearest[1].loaded):
                nearest = replace(recipe, members=members), fitting
            if fitting.exact:
                return nearest
    if nearest is None:
        raise invalid_model_refusal(setup(graph).report.to_json())
    return nearest


def _candidates(graph: dict[str, Any], file: TensorFile) -> Iterator[Recipe]:
    if found := load_metadata(file.metadata):
        yield found.recipe
        yield replace(found.recipe, args={})
    yield Recipe()
    # A model that takes its sizes from data has none here, but they show in the weights: (outputs, inputs).
    signature = ModelSignature.of(graph, {})
    if len(signature.outputs) != 1:
        return
    matrices = [shape for shape in file.shapes.values() if len(shape) > 1]
    sizes = sorted({shape[0] for shape in matrices})
    for vocabulary, size in product(sizes[::-1] if signature.integers else [0], sizes):
        yield Recipe({}, {}, {signature.outputs[0]: (size,)}, dict.fromkeys(signature.integers, vocabulary))
    if list(signature.inputs.values()) == [None]:
        for shape, size in product(sorted({shape[1:2] for shape in matrices}), sizes):
            yield Recipe({}, dict.fromkeys(signature.inputs, shape), {signature.outputs[0]: (size,)})


def stored(store: Store, file: TensorFile, network: Layer) -> AbstractContextManager[Lease]:
    """Writes the file's tensors as chunks, and leases them. They must be exactly the network's."""
    fitting = network.check_states(file.shapes)
    if not fitting.exact:
        raise Refusal(f"These weights do not fit the model. {fitting.describe()}")
    return _written(store, file, network, file.shapes)


@contextmanager
def _written(store: Store, file: TensorFile, network: Layer, loaded: Container[str]) -> Iterator[Lease]:
    """Streams the loaded tensors into chunks, and takes the others from the network."""
    tensors = (
        (name, _streamed(file, name, state.dtype.name) if name in loaded else state.numpy(), state.trainable)
        for name, state in network.named_states().items()
    )
    try:
        with store.chunks.lease() as lease:
            store.chunks.put(lease, Part.WEIGHTS, tensors)
            yield lease
    except BaseException:
        store.chunks.shrink()
        raise
    store.chunks.reclaim()


def _streamed(file: TensorFile, name: str, dtype: str) -> StreamedTensor:
    chunks = (_checked(run, name, dtype).tobytes() for run in file.runs(name))
    return StreamedTensor(name, file.shapes[name], dtype, chunks)


def _checked(values: NDArray[Any], name: str, dtype: str) -> NDArray[Any]:
    if not np.can_cast(values.dtype, dtype, "same_kind"):
        raise Refusal(f"`{name}` is {values.dtype} in the file, but the model needs {dtype}.")
    with np.errstate(over="ignore"):
        values = values.astype(dtype, copy=False)
    if not np.isfinite(values).all():
        raise Refusal(f"`{name}` holds NaN or infinity, so these weights cannot be used.")
    return values
