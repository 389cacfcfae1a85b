"""Defines the adapter between one architecture's files and a model document. It works in both directions."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from app.pretrained.architectures.blocks import ENCODER, HEAD, POOL, TOKEN_HEAD, WORDS, Json, layer, norm

ColumnKind = Literal["image", "text"]
Names = Mapping[str, str | tuple[str, ...]]

TYPICAL_TOKENS = 32
USUAL_SETTINGS: Mapping[str, tuple[str, Any]] = {
    "width": ("hidden_size", 768),
    "depth": ("num_hidden_layers", 12),
    "heads": ("num_attention_heads", 12),
    "hidden": ("intermediate_size", 3072),
    "activation": ("hidden_act", "gelu"),
    "eps": ("layer_norm_eps", 1e-12),
}
"""Holds the settings that BERT named, and that most later architectures took over."""


@dataclass(frozen=True)
class Source:
    """Says how one of our tensors is made of a file's."""

    names: tuple[str, ...]
    """Lists the tensors that are joined along the first axis, without the base model's prefix."""
    is_transposed: bool = False
    skipped_rows: int = 0


class Architecture(ABC):
    model_type: ClassVar[str]
    class_prefix: ClassVar[str]
    """Begins the names of its classes in transformers."""
    prefix: ClassVar[str]
    """Begins the names of the base model's tensors, in a file that has a head."""
    takes: ClassVar[ColumnKind]
    settings: ClassVar[Mapping[str, tuple[str, Any]]]
    """Gives each size its key in `config.json`, and its default there."""
    fixed: ClassVar[Mapping[str, Any]] = {}
    """Holds the keys of `config.json` of which only one value is supported."""
    names: ClassVar[Names]
    """Maps our layers, or single tensors, to the file's."""
    layer_prefix: ClassVar[str] = "encoder.layer"
    layer_names: ClassVar[Names]
    """Does the same within one encoder layer."""
    head_names: ClassVar[Mapping[str, str]] = {HEAD: "classifier"}
    """Does the same for what lies outside the base model."""
    writer: ClassVar[str | None] = None
    """Names its class in transformers that predicts each next token, if it has one."""
    has_final_norm: ClassVar[bool] = False
    has_head_bias: ClassVar[bool] = True
    resizes_positions: ClassVar[bool] = False
    """Tells whether transformers fits its positions to an image of another size without being asked."""

    @abstractmethod
    def blocks(self, activation: str) -> Json:
        """Returns the blocks `Embeddings` and `EncoderLayer`."""

    @abstractmethod
    def pooling(self, *, for_classifier: bool) -> Json | str:
        """Returns a block or a layer type: the pooling of the family's classifier, or else ours."""

    @property
    def classifier(self) -> str:
        return self.class_prefix + (
            "ForSequenceClassification" if self.takes == "text" else "ForImageClassification"
        )

    def sizes(self, config: Json) -> Json:
        """Returns the sizes that a checked `config.json` gives."""
        return {size: config.get(key, default) for size, (key, default) in self.settings.items()}

    def config(self, sizes: Json) -> Json:
        """Returns the `config.json` that gives these sizes."""
        return {"model_type": self.model_type} | {
            key: sizes[size] for size, (key, _) in self.settings.items()
        }

    def fillers(self, sizes: Json) -> dict[str, tuple[int, ...]]:
        """Returns the shapes of the tensors that the base model has and our document does not use."""
        return {}

    def embeddings(self) -> list[Json]:
        """Returns the layers between the Input and the encoder."""
        return [layer("embeddings", "Embeddings")]

    def writer_document(self, sizes: Json, *, is_tied: bool = True) -> Json:
        """Returns the document of its `writer`. A tied head scores tokens with the table that embeds them."""
        graph = self.document(sizes)
        del graph["args"]["padding"]  # Its padding is the end token, which must be read like any other.
        head = layer(TOKEN_HEAD, "Linear", out_features="$vocabulary", bias=False)
        graph["layers"][-1] = head | ({"share": WORDS} if is_tied else {})
        del graph["layers"][1]["config"]["padding_idx"]
        return graph

    def document(self, sizes: Json, *, for_classifier: bool = False, outputs: int | None = None) -> Json:
        """Returns the model document, which has a head if it has a number of `outputs`."""
        args = {"family": self.model_type, **sizes, "dropout": 0.0}
        blocks, pooling = self.blocks(args.pop("activation")), self.pooling(for_classifier=for_classifier)
        layers = [
            layer("text", "Input", dtype="int64") if self.takes == "text" else layer("image", "Input"),
            *self.embeddings(),
            layer(ENCODER, "EncoderLayer") | {"repeat": "$depth"},
            *([norm("norm")] if self.has_final_norm else []),
            layer(POOL, pooling if isinstance(pooling, str) else "Pooling"),
        ]
        if not isinstance(pooling, str):
            blocks["Pooling"] = pooling
        if self.takes == "text":
            args["text_shape"] = [min(TYPICAL_TOKENS, sizes["positions"])]
        if outputs:
            args["outputs"] = outputs
            bias = {} if self.has_head_bias or not for_classifier else {"bias": False}
            layers.append(layer(HEAD, "Linear", out_features="$outputs", **bias))
        return {"format": 1, "args": args, "layers": layers, "blocks": blocks}

    def source(self, name: str, config: Json) -> Source:
        """Returns where a tensor of the document lies in the family's files."""
        names, start = {**self.names, **self.head_names}, ""
        if inside := re.fullmatch(rf"{ENCODER}\.(\d+)\.(.+)", name):
            names, start, name = {**self.layer_names}, f"{self.layer_prefix}.{inside[1]}.", inside[2]
        key, end = (name, "") if name in names else re.split(r"[._](?=weight$|bias$)", name)
        theirs = names[key]
        ending = f".{end}" if end else ""
        return Source(
            tuple(start + each + ending for each in ([theirs] if isinstance(theirs, str) else theirs))
        )
