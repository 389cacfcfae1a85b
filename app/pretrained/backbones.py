"""Lists the backbones. A request picks one by name, and can say nothing of where it comes from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from app.learning.features import ImageFeature
from app.learning.input_encoder import InputEncoder
from app.learning.preprocessing import Preprocessing
from app.learning.recipe import Recipe, WeightedLoss
from app.learning.scaling import Scaling
from app.learning.tasks.classification import Classification
from app.pretrained.resnets import resnet18, resnet50

BackboneName = Literal["resnet18.a1_in1k", "resnet50.a1_in1k"]

IMAGE_SIZE = 224
HEAD_LEARNING_RATE = 0.03  # A head that trains on its own takes a high one.
WEIGHTS_FILE = "model.safetensors"

_INPUT, _HEAD = "image", "fc"
_CLASSES = 1000
_SHORT_SIDE = 235  # The crop is 95% of it.
_IMAGENET = Scaling((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclass(frozen=True)
class Backbone:
    name: BackboneName
    title: str
    description: str
    download_bytes: int
    graph: Callable[[], dict[str, Any]]

    @property
    def repository(self) -> str:
        return f"timm/{self.name}"

    @property
    def recipe(self) -> Recipe:
        """Returns the recipe from raw images to ImageNet's classes, which go by their numbers."""
        image = ImageFeature("image", 3, (IMAGE_SIZE, IMAGE_SIZE), _SHORT_SIDE, "bicubic", _IMAGENET)
        target = Classification("label", tuple(map(str, range(_CLASSES))), counts=(1,) * _CLASSES)
        recipe = Recipe.bound(
            {}, Preprocessing({_INPUT: InputEncoder((image,), image.shape)}, {_HEAD: target})
        )
        return replace(recipe, losses={_HEAD: WeightedLoss({"type": "CrossEntropyLoss"})})

    def with_new_head(self, side: int = IMAGE_SIZE) -> dict[str, Any]:
        """Returns the graph with all but the head frozen, and a shape on its Input for the editor to show."""
        graph = self.graph()
        del graph["args"][f"{_INPUT}_shape"]
        for layer in graph["layers"]:
            if layer["name"] == _INPUT:
                layer["config"] = {"shape": [3, side, side]}
            elif layer["name"].startswith(("conv", "bn", "layer")):
                layer["frozen"] = True
        return graph


@dataclass(frozen=True)
class StoredBackbone:
    """Names a backbone whose weights are in the store."""

    backbone: Backbone
    checkpoint_id: int

    @property
    def job(self) -> dict[str, Any]:
        """Returns a job's settings but for the data. They suit about a thousand images."""
        return {
            "epochs": 5,
            "batch_size": 32,
            "optimizer": {"type": "AdamW", "lr": HEAD_LEARNING_RATE},
            "schedule": {"type": "OneCycleLR"},
            "init_from": {"checkpoint": self.checkpoint_id, "strict": False},
        }


BACKBONES: dict[str, Backbone] = {
    backbone.name: backbone
    for backbone in (
        Backbone(
            "resnet18.a1_in1k",
            "ResNet-18",
            "Trained on the photographs of ImageNet. Quick enough for a laptop.",
            46_807_446,
            resnet18,
        ),
        Backbone(
            "resnet50.a1_in1k",
            "ResNet-50",
            "Deeper, for over twice the work. Also trained on ImageNet.",
            102_469_840,
            resnet50,
        ),
    )
}
