"""Converts a model's files from transformers to a safetensors file like our own downloads.

This runs in a child process. It reads only JSON and safetensors, so nothing in the files can run.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.checkpoints.metadata import dump_metadata
from app.checkpoints.weight_size import check_weights
from app.common.schema import parse_json
from app.data.spelling import clean
from app.data.uploads import ReportProgress
from app.errors import Refusal, listing
from app.learning.features import Feature
from app.learning.features.pretrained_tokenizer import MAX_SOURCE_BYTES
from app.learning.recipe_codec import dump_recipe
from app.limits import CLASSES
from app.pretrained import processors
from app.pretrained.architectures.base import Architecture, Source
from app.pretrained.architectures.blocks import HEAD, POOL, TOKEN_HEAD, Json
from app.pretrained.config import CONFIG_FILE, architecture_of, is_classifier
from app.pretrained.processors import PROCESSOR_FILE, TOKENIZER_CONFIG_FILE, TOKENIZER_FILE
from engine.document import setup
from engine.errors import show_shape
from engine.formats import StreamedTensor, TensorFile, write_safetensors
from engine.formats.safetensors import SafetensorsFile
from engine.formats.tensors import runs_of

WEIGHTS_FILE = "model.safetensors"
JSON_FILES = (CONFIG_FILE, TOKENIZER_FILE, TOKENIZER_CONFIG_FILE, PROCESSOR_FILE)

Files = Mapping[str, Path]
"""Gives the path of each of a model's files, by its name in the repository."""

_MAX_NAME_LENGTH = 100
_OLD_NAMES = {"gamma": "weight", "beta": "bias"}
_BUFFERS = (".attn.bias", ".attn.masked_bias")  # GPT-2 once saved its causal mask.


def convert(files: Files, name: str | None, converted: Path, _: ReportProgress) -> None:
    """Writes the model to `converted`. With no `name`, it is called as `config.json` says."""
    config = _json(files, CONFIG_FILE)
    if config is None:
        raise _missing(CONFIG_FILE)
    architecture = architecture_of(config)
    has_head, sizes = is_classifier(architecture, config), architecture.sizes(config)
    weights = _Weights(files, architecture)
    feature = _feature(files, architecture, config, sizes)
    sizes |= processors.input_sizes(feature)
    outputs = weights.rows(architecture.source(f"{HEAD}.weight", config).names[0]) if has_head else None
    graph = architecture.document(sizes, for_classifier=has_head, outputs=outputs)
    is_writer = architecture.writer in (config.get("architectures") or ())[:1]
    if is_writer and (written := processors.writer_recipe(feature, TOKEN_HEAD, config)):
        is_tied = config.get("tie_word_embeddings") is not False
        graph, recipe = architecture.writer_document(sizes, is_tied=is_tied), written
    elif outputs:
        if outputs > CLASSES.maximum:
            raise Refusal(CLASSES.passed("This model's head is"))
        recipe = processors.recipe_for(feature, HEAD, processors.head_target(config, outputs))
    else:
        drawn = setup(graph).network
        width = drawn.output_shape()[0] if drawn else sizes["width"]  # Its problem is refused below.
        recipe = processors.recipe_for(feature, POOL, processors.embedding_target(width))
    network = recipe.network(graph)
    check_weights(network)
    shapes = {key: state.shape for key, state in network.named_states().items()}
    sources = {key: architecture.source(key, config) for key in shapes}
    tensors = [weights.tensor(key, shapes[key], source) for key, source in sources.items()]
    weights.check_all_used({each for source in sources.values() for each in source.names})
    saved_as = clean(
        str(config.get("_name_or_path") or "").replace("\\", "/").rstrip("/.").rpartition("/")[2]
    )
    name = name or saved_as[:_MAX_NAME_LENGTH] or f"{architecture.class_prefix} model"
    with converted.open("wb") as output:
        output.writelines(write_safetensors(tensors, dump_metadata(name, graph, dump_recipe(recipe))))


def _feature(files: Files, architecture: Architecture, config: Json, sizes: Json) -> Feature:
    if architecture.takes == "image":
        processor = _json(files, PROCESSOR_FILE)
        return processors.image_feature(processor, architecture.model_type, sizes["image_shape"])
    if TOKENIZER_FILE not in files:
        raise _missing(TOKENIZER_FILE)
    source = _bytes(files, TOKENIZER_FILE).decode(errors="replace")
    return processors.text_feature(source, _json(files, TOKENIZER_CONFIG_FILE) or {}, config, sizes)


def _bytes(files: Files, name: str) -> bytes:
    if files[name].stat().st_size > MAX_SOURCE_BYTES:
        raise Refusal(f"`{name}` is larger than {MAX_SOURCE_BYTES >> 20} MB, which no model's is.")
    return files[name].read_bytes()


def _json(files: Files, name: str) -> Json | None:
    if name not in files:
        return None
    try:
        parsed = parse_json(_bytes(files, name))
    except ValueError as error:
        raise Refusal(f"`{name}` is not valid JSON: {error}.") from error
    if not isinstance(parsed, dict):
        raise Refusal(f"`{name}` must hold a JSON object.")
    return parsed


def _missing(name: str) -> Refusal:
    return Refusal(f"`{name}` is not among the files. Send all that `save_pretrained` writes, together.")


class _Weights:
    """Finds the tensors of a safetensors file or its shards, with or without the base model's prefix."""

    def __init__(self, files: Files, architecture: Architecture) -> None:
        shards = [name for name in files if name.endswith(".safetensors")]
        if not shards:
            raise Refusal(
                f"`{WEIGHTS_FILE}` is not among the files. Weights in a pickle, such as `pytorch_model.bin`, "
                "can run code and are never loaded. Save the model again with `save_pretrained`."
            )
        self._layer_prefix = f"{architecture.layer_prefix}."
        self._places: dict[str, tuple[TensorFile, str]] = {}
        for shard in [WEIGHTS_FILE] if WEIGHTS_FILE in files else shards:
            file = SafetensorsFile(files[shard])
            for stored in file.shapes:
                name = stored.removeprefix(f"{architecture.prefix}.")
                name = re.sub(r"(?<=LayerNorm\.)(gamma|beta)$", lambda old: _OLD_NAMES[old[0]], name)
                if self._places.setdefault(name, (file, stored)) != (file, stored):
                    raise Refusal(f"The weights have `{name[:100]}` twice. Send the files of one model.")

    def rows(self, name: str) -> int:
        file, stored = self._find(name)
        return max((1, *file.shapes[stored][:1]))

    def tensor(self, name: str, shape: tuple[int, ...], source: Source) -> StreamedTensor:
        part = (shape[0] // len(source.names) + source.skipped_rows, *shape[1:])
        expected = part[::-1] if source.is_transposed else part
        for file, stored in map(self._find, source.names):
            if file.shapes[stored] != expected:
                raise Refusal(
                    f"`{stored}` is {show_shape(file.shapes[stored])} in the weights, but `{CONFIG_FILE}` "
                    f"makes it {show_shape(expected)}. Send the files of one model."
                )
        return StreamedTensor(name, shape, "float32", map(_as_float32, self._runs(source)))

    def check_all_used(self, used: set[str]) -> None:
        inside = (name for name in self._places if name.startswith(self._layer_prefix))
        if unused := [name for name in inside if name not in used and not name.endswith(_BUFFERS)]:
            raise Refusal(f"The weights have {listing(unused, 3)}, for which `{CONFIG_FILE}` has no place.")

    def _runs(self, source: Source) -> Iterator[NDArray[Any]]:
        for file, stored in map(self._find, source.names):
            if source.is_transposed or source.skipped_rows:
                values = file.read(stored)[source.skipped_rows :]
                yield from runs_of(values.T if source.is_transposed else values)
            else:
                yield from file.runs(stored)

    def _find(self, name: str) -> tuple[TensorFile, str]:
        if name not in self._places:
            raise Refusal(f"The weights lack `{name}`, which `{CONFIG_FILE}` calls for. Is a shard missing?")
        return self._places[name]


def _as_float32(values: NDArray[Any]) -> bytes:
    if values.dtype.kind != "f":
        raise Refusal(f"The weights are stored as {values.dtype}. Quantised models cannot be imported.")
    with np.errstate(over="ignore"):  # Storing refuses what is not finite.
        return values.astype(np.float32, copy=False).tobytes()
