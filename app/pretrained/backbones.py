"""Lists the backbones. A request picks one by name, and can say nothing of where it comes from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from app.common.processor_speed import multiply_adds_per_second, useful_cores
from app.learning.preprocessing import Preprocessing
from app.learning.recipe import Recipe
from app.pretrained.architectures import ARCHITECTURES
from app.pretrained.architectures.base import Architecture, ColumnKind
from app.pretrained.architectures.blocks import HEAD, POOL, Json
from app.pretrained.config import CONFIG_FILE
from app.pretrained.conversion import WEIGHTS_FILE
from app.pretrained.processors import (
    PROCESSOR_FILE,
    TOKENIZER_CONFIG_FILE,
    TOKENIZER_FILE,
    resnet_recipe,
)
from app.pretrained.resnets import resnet18, resnet50
from engine.document import setup
from engine.document.report import Report

BackboneName = Literal[
    "resnet18.a1_in1k",
    "resnet50.a1_in1k",
    "dinov2-small",
    "vit-base-patch16-224",
    "all-MiniLM-L6-v2",
    "paraphrase-multilingual-MiniLM-L12-v2",
    "distilbert-base-uncased",
    "distilgpt2",
]

IMAGE_SIZE = 224
HEAD_LEARNING_RATE = 0.03  # A head that trains on its own takes a high one.

_SHARE_OF_PEAK = 0.7  # Norms, softmax and activations take the rest.
_IMAGENET_CLASSES = 1000


@dataclass(frozen=True)
class Backbone(ABC):
    name: BackboneName
    owner: str
    title: str
    description: str
    download_bytes: int
    licence: str = field(default="Apache-2.0", kw_only=True)
    is_multilingual: bool = field(default=False, kw_only=True)

    @property
    def repository(self) -> str:
        return f"{self.owner}/{self.name}"

    @property
    @abstractmethod
    def takes(self) -> ColumnKind:
        """Returns the type of the column that it takes, which is also the name of its Input."""

    @property
    @abstractmethod
    def files(self) -> tuple[str, ...]:
        """Returns the names of the files that it needs from its repository."""

    @property
    @abstractmethod
    def depth(self) -> int:
        """Returns the number of its encoder layers, or of a ResNet's stages."""

    @abstractmethod
    def graph(self) -> Json:
        """Returns the document of the model as it is fetched."""

    @abstractmethod
    def with_new_head(self, side: int = IMAGE_SIZE) -> Json:
        """Returns the document with all but the head frozen. An Input of images gets this side."""

    @property
    def writes(self) -> bool:
        """Returns whether it comes as a language model, which continues texts."""
        return False

    @property
    def parameter_count(self) -> int:
        return self._report.parameter_count

    @property
    def multiply_adds(self) -> int:
        """Returns the work for one image of `IMAGE_SIZE`, or one text of `TYPICAL_TOKENS`."""
        return self._report.multiply_adds

    @property
    def rows_per_second(self) -> float:
        """Returns about how many such rows pass through it in a second, on this machine's CPU."""
        rate = _SHARE_OF_PEAK * multiply_adds_per_second() * useful_cores() / self.multiply_adds
        return float(f"{rate:.2g}")

    @cached_property
    def _report(self) -> Report:
        return setup(self.graph()).report


@dataclass(frozen=True)
class ResNet(Backbone):
    build: Callable[[], Json]

    takes, files, depth = "image", (WEIGHTS_FILE,), 4

    @property
    def recipe(self) -> Recipe:
        return resnet_recipe(IMAGE_SIZE, _IMAGENET_CLASSES)

    def graph(self) -> Json:
        return self.build()

    def with_new_head(self, side: int = IMAGE_SIZE) -> Json:
        graph = _with_image_side(self.graph(), side)
        for layer in graph["layers"]:
            if layer["name"].startswith(("conv", "bn", "layer")):
                layer["frozen"] = True
        return graph


@dataclass(frozen=True)
class Transformer(Backbone):
    config: Json = field(hash=False)
    """Holds what its `config.json` has besides the defaults, so that it can be drawn before it is fetched."""
    padding: int = 0
    classes: int | None = None
    """Counts the outputs of the head that it brings, if any."""

    @property
    def takes(self) -> ColumnKind:
        return self._architecture.takes

    @property
    def files(self) -> tuple[str, ...]:
        own = (TOKENIZER_FILE, TOKENIZER_CONFIG_FILE) if self.takes == "text" else (PROCESSOR_FILE,)
        return (CONFIG_FILE, *own, WEIGHTS_FILE)

    @property
    def depth(self) -> int:
        return int(self.graph()["args"]["depth"])

    def graph(self) -> Json:
        return (
            self._architecture.writer_document(self._sizes) if self.writes else self._document(self.classes)
        )

    @property
    def writes(self) -> bool:
        return self._architecture.writer is not None

    @cached_property
    def _report(self) -> Report:
        return setup(self._document(self.classes)).report

    def with_new_head(self, side: int = IMAGE_SIZE) -> Json:
        graph = self._document(outputs=2)
        for layer in graph["layers"][1:]:
            if layer["name"] not in (POOL, HEAD):
                layer["frozen"] = True
        return _with_image_side(graph, side) if self.takes == "image" else graph

    def _document(self, outputs: int | None) -> Json:
        is_classifier = self.classes is not None
        return self._architecture.document(self._sizes, for_classifier=is_classifier, outputs=outputs)

    @property
    def _architecture(self) -> Architecture:
        return ARCHITECTURES[self.config["model_type"]]

    @property
    def _sizes(self) -> Json:
        own = (
            {"padding": self.padding}
            if self.takes == "text"
            else {"image_shape": [3, IMAGE_SIZE, IMAGE_SIZE]}
        )
        return self._architecture.sizes(self.config) | own


def _with_image_side(graph: Json, side: int) -> Json:
    """Returns the document with a shape on its Input, for the editor to show."""
    del graph["args"]["image_shape"]
    graph["layers"][0]["config"] = {"shape": [3, side, side]}
    return graph


@dataclass(frozen=True)
class StoredBackbone:
    """Names a backbone whose weights are in the store."""

    backbone: Backbone
    checkpoint_id: int
    preprocessing: Preprocessing | None = None
    """Holds its checkpoint's preprocessing, with the tokenizer or the images' scaling."""

    @property
    def job(self) -> Json:
        """Returns a job's settings but for the data. They suit about a thousand rows."""
        return {
            "epochs": 5,
            "batch_size": 32,
            "optimizer": {"type": "AdamW", "lr": HEAD_LEARNING_RATE},
            "schedule": {"type": "OneCycleLR"},
            "init_from": {"checkpoint": self.checkpoint_id, "strict": False},
        }


_MINILM = {"model_type": "bert", "hidden_size": 384, "intermediate_size": 1536}

BACKBONES: dict[str, Backbone] = {
    backbone.name: backbone
    for backbone in (
        ResNet(
            "resnet18.a1_in1k",
            "timm",
            "ResNet-18",
            "Trained on the photographs of ImageNet. Quick enough for a laptop.",
            46_807_446,
            resnet18,
        ),
        ResNet(
            "resnet50.a1_in1k",
            "timm",
            "ResNet-50",
            "Deeper, for over twice the work. Also trained on ImageNet.",
            102_469_840,
            resnet50,
        ),
        Transformer(
            "dinov2-small",
            "facebook",
            "DINOv2-small",
            "Learnt from 142 million photographs without labels. Usually the best start for few images.",
            88_249_960,
            {"model_type": "dinov2", "hidden_size": 384, "num_attention_heads": 6, "image_size": 518},
        ),
        Transformer(
            "vit-base-patch16-224",
            "google",
            "ViT-Base",
            "A large vision transformer, which knows ImageNet's classes by name.",
            346_293_852,
            {"model_type": "vit"},
            classes=_IMAGENET_CLASSES,
        ),
        Transformer(
            "all-MiniLM-L6-v2",
            "sentence-transformers",
            "MiniLM",
            "Learnt which English sentences mean the same. Usually the best start for text.",
            91_334_623,
            _MINILM | {"num_hidden_layers": 6},
        ),
        Transformer(
            "paraphrase-multilingual-MiniLM-L12-v2",
            "sentence-transformers",
            "Multilingual MiniLM",
            "Does the same for over 50 languages, with twice the work.",
            479_723_118,
            _MINILM | {"vocab_size": 250_037},
            padding=1,
            is_multilingual=True,
        ),
        Transformer(
            "distilbert-base-uncased",
            "distilbert",
            "DistilBERT",
            "Learnt to fill in the words of English texts. It does best when it is fine-tuned.",
            268_420_830,
            {"model_type": "distilbert"},
        ),
        Transformer(
            "distilgpt2",
            "distilbert",
            "DistilGPT2",
            "Learnt to continue English texts. Fine-tuned on yours, it writes in their manner.",
            354_179_669,
            {"model_type": "gpt2", "n_layer": 6},
            padding=50_256,
        ),
    )
}
