"""Writes a checkpoint as an ONNX file, or as a zip for PyTorch. Weights pass through in chunks."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace

from app.exporting.merging import MergedCheckpoint
from app.exporting.runtime_files import runtime_files
from app.learning.recipe import Recipe
from engine.formats import write_safetensors
from engine.formats.npz import write_zip
from engine.formats.pytorch import pytorch_source
from engine.limits import limits_lifted


def onnx_file(plain: MergedCheckpoint, recipe: Recipe, metadata: Mapping[str, str]) -> Iterator[bytes]:
    from engine.formats.onnx_export import write_onnx  # Loading onnx would slow every start.

    own = {key: text for key, text in metadata.items() if key != "format"}  # That one is for PyTorch.
    with limits_lifted():
        return write_onnx(plain.graph, plain.streams(), recipe.args, recipe.binding, own, recipe.members)


def raw_onnx_file(plain: MergedCheckpoint, recipe: Recipe, metadata: Mapping[str, str]) -> Iterator[bytes]:
    """Yields a file that takes raw input. It is made to be handed out, so it has no hashes of rows."""
    from app.exporting.raw.model import raw_model  # Loading onnx would slow every start.

    return raw_model(plain.graph, plain.streams(), recipe).chunks()


def raw_onnx_suffix(recipe: Recipe) -> str:
    """Returns whether that download is `onnx` or `zip`, or refuses a model that has none."""
    from app.exporting.raw.model import raw_suffix

    return raw_suffix(recipe)


def pytorch_zip(plain: MergedCheckpoint, recipe: Recipe, metadata: Mapping[str, str]) -> Iterator[bytes]:
    """Yields a zip for PyTorch. What users wrote, such as class names, is only data in its weights file."""
    with limits_lifted():
        source = pytorch_source(plain.graph, recipe.args, recipe.binding, recipe.members)
    ports = json.dumps({"inputs": source.inputs, "shapes": source.shapes, "outputs": source.outputs})
    # A shared tensor may be needed under several keys, and a stream can be read only once.
    tensors = [replace(plain.stream(name), name=key) for key, name in source.checkpoint_names.items()]
    weights = write_safetensors(tensors, {**metadata, "ports": ports})
    files = {"model.py": source.text.encode(), **runtime_files(takes_rows=recipe.preprocessing is not None)}
    return write_zip(
        [*((name, [content]) for name, content in files.items()), ("model.safetensors", weights)]
    )
