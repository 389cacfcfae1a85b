"""An ONNX file to a safetensors file like our own downloads. This runs in a child."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from app.checkpoints.metadata import dump_metadata, load_metadata
from app.data.uploads import ReportProgress
from app.errors import Refusal
from app.learning.recipe import Recipe
from app.learning.recipe_codec import dump_recipe
from engine.errors import EngineError
from engine.formats import StreamedTensor, write_safetensors


def convert(
    path: Path, companions: Mapping[str, Path], name: str, converted: Path, _: ReportProgress
) -> None:
    from engine.formats.onnx_import import OnnxFile  # Loading onnx would slow every start.

    file = OnnxFile(path, companions)
    weights, described = None, file.metadata
    # Other tools change a graph and keep its metadata. So that counts only while it describes the nodes.
    with suppress(Refusal, EngineError):
        if own := load_metadata(file.metadata):
            weights = file.weights_of(own.graph, own.recipe.args, own.recipe.binding)
    if weights is None:
        graph, weights = file.convert()
        described = dump_metadata(name, graph, dump_recipe(Recipe()))
    tensors = (StreamedTensor.of(key, array) for key, array in weights.items())
    with converted.open("wb") as output:
        output.writelines(write_safetensors(tensors, described))
