"""Writes a checkpoint as a zip in its family's layout, which transformers loads with `from_pretrained`."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from app.checkpoints.files import Download, checked_download
from app.checkpoints.thresholds import recipe_in_use
from app.exporting.merging import MergedCheckpoint
from app.learning.recipe import Recipe
from app.learning.recipe_codec import dump_targets
from app.pretrained.architectures.base import Source
from app.pretrained.architectures.blocks import HEAD, TOKEN_HEAD, Json
from app.pretrained.config import CONFIG_FILE
from app.pretrained.conversion import WEIGHTS_FILE
from app.pretrained.family_readme import HEAD_FILE, TARGET_FILE, readme
from app.pretrained.processors import head_config, processor_files, writer_config
from app.pretrained.recognition import FamilyModel, recognize
from app.store import Store
from app.store.tables import CheckpointRow
from engine.formats import StreamedTensor, write_safetensors
from engine.formats.npz import write_zip
from engine.kernels.dtypes import Array
from engine.layers import Linear

_FOR_PYTORCH = {"format": "pt"}


def family_download(store: Store, checkpoint: CheckpointRow) -> Download:
    graph = store.models.get(checkpoint.model_id, checkpoint.model_version).graph
    recipe, lease = recipe_in_use(checkpoint), store.checkpoints.open(checkpoint.id)
    try:
        plain = MergedCheckpoint(lease, graph, recipe)
        layout = _Layout(recognize(plain.graph, recipe), plain, recipe)
    except BaseException:
        with lease:
            raise
    return checked_download(lease, layout.write)


class _Layout:
    def __init__(self, model: FamilyModel, plain: MergedCheckpoint, recipe: Recipe) -> None:
        self._model, self._plain, self._architecture = model, plain, model.architecture
        self._head = _as_one_linear(model, plain.read) if model.head else {}
        is_bias_kept = self._architecture.has_head_bias or not np.any(self._head.get("bias", 0))
        self._is_classifier = bool(self._head) and model.pools_as_classifier and is_bias_kept
        self._config = self._architecture.config(model.sizes)
        (target,) = recipe.for_rows(None).targets.values()
        config: Json = self._config | {"architectures": [self._class_name]}
        if "padding" in model.sizes:
            config["pad_token_id"] = model.sizes["padding"]
        if model.writes:
            is_tied = f"{TOKEN_HEAD}.weight" not in model.shapes
            config |= writer_config(model.feature) | {"tie_word_embeddings": is_tied}
        if self._head:
            (loss,) = recipe.losses.values()
            config |= head_config(target, loss, len(self._head["bias"]))
        described: Json = {CONFIG_FILE: config} | (
            {TARGET_FILE: dump_targets({HEAD: target})[HEAD]} if self._head else {}
        )
        self._files = {name: json.dumps(each, indent=2).encode() for name, each in described.items()}
        self._files |= processor_files(model.feature)
        self._files["README.md"] = readme(model, is_classifier=self._is_classifier).encode()

    @property
    def _class_name(self) -> str:
        architecture = self._architecture
        if self._model.writes and architecture.writer:
            return architecture.writer
        return architecture.classifier if self._is_classifier else f"{architecture.class_prefix}Model"

    def write(self) -> Iterator[bytes]:
        members = [(WEIGHTS_FILE, write_safetensors(self._tensors(), _FOR_PYTORCH))]
        if self._head and not self._is_classifier:
            head = (StreamedTensor.of(name, values) for name, values in self._head.items())
            members.append((HEAD_FILE, write_safetensors(head, _FOR_PYTORCH)))
        return write_zip([*((name, [content]) for name, content in self._files.items()), *members])

    def _tensors(self) -> Iterator[StreamedTensor]:
        architecture, written = self._architecture, set()
        for name in self._model.shapes:
            has_head = self._is_classifier or self._model.writes
            is_inside = has_head and name.rpartition(".")[0] not in architecture.head_names
            for tensor in self._parts(name, architecture.source(name, self._config)):
                written.add(tensor.name)
                yield self._prefixed(tensor) if is_inside else tensor
        for name, shape in architecture.fillers(self._model.sizes).items():
            if name not in written and not (self._is_classifier and name.startswith("pooler.")):
                values = np.eye(shape[0]) if name.endswith("weight") else np.zeros(shape)
                filler = StreamedTensor.of(name, values.astype(np.float32))
                yield self._prefixed(filler) if self._is_classifier else filler
        for part in ("weight", "bias")[: 1 + architecture.has_head_bias] if self._is_classifier else ():
            yield StreamedTensor.of(f"{architecture.head_names[HEAD]}.{part}", self._head[part])

    def _prefixed(self, tensor: StreamedTensor) -> StreamedTensor:
        return replace(tensor, name=f"{self._architecture.prefix}.{tensor.name}")

    def _parts(self, name: str, source: Source) -> Iterator[StreamedTensor]:
        """Yields the file's tensors that make up one of ours. None is read before its turn."""
        if source == Source(source.names[:1]):
            yield replace(self._plain.stream(name), name=source.names[0])
            return
        rows, *rest = self._model.shapes[name]
        shape = (rows // len(source.names) + source.skipped_rows, *rest)
        for number, theirs in enumerate(source.names):
            chunks = self._part_chunks(name, source, number)
            yield StreamedTensor(theirs, shape[::-1] if source.is_transposed else shape, "float32", chunks)

    def _part_chunks(self, name: str, source: Source, number: int) -> Iterator[bytes]:
        part = np.split(self._plain.read(name), len(source.names))[number]
        part = np.concatenate([np.zeros((source.skipped_rows, *part.shape[1:]), part.dtype), part])
        yield from StreamedTensor.of(name, part.T if source.is_transposed else part).chunks


def _as_one_linear(model: FamilyModel, read: Callable[[str], Array]) -> dict[str, Array]:
    """Returns the weight and the bias of the one Linear that does what the head's layers do."""
    size = next(iter(model.head.values())).input_shape()[0]
    weight, bias = np.eye(size), np.zeros(size)
    for path, layer in model.head.items():
        own = {
            key: read(state.name or f"{path}.{key}").astype(float)
            for key, state in layer.own_states().items()
        }
        if isinstance(layer, Linear):
            weight, bias = own["weight"] @ weight, own["weight"] @ bias
        else:
            scale = own.get("weight", 1) / np.sqrt(own["running_var"] + layer.eps)
            weight, bias = scale[:, None] * weight, scale * (bias - own["running_mean"])
        bias = bias + own.get("bias", 0)
    return {"weight": weight.astype(np.float32), "bias": bias.astype(np.float32)}
