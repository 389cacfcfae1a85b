"""The size of a suggested detector's images, and the detector on a backbone."""

import pytest
from PIL import Image

from app.data.boxes import boxes_cell, boxes_column
from app.data.dataset import Dataset
from app.errors import Refusal
from app.pretrained.backbones import BACKBONES, StoredBackbone
from app.suggestions.suggesting import SuggestionRequest, suggestion_for
from engine.document import setup
from engine.train.freezing import frozen_names
from tests.support.images import saved
from tests.support.learning import image_column


def suggested(size=(64, 48), side=20, backbone=None, **asked):
    images = [saved(Image.new("RGB", size, (level, 99, 0))) for level in range(8)]
    cells = [boxes_cell(size, [[left, 0, left + side, side, 0]]) for left in range(8)]
    dataset = Dataset([image_column("image", images, (3, *size[::-1])), boxes_column("boxes", ["a"], cells)])
    start = backbone and StoredBackbone(
        BACKBONES[backbone], 1, BACKBONES["resnet18.a1_in1k"].recipe.preprocessing
    )
    return suggestion_for(dataset, SuggestionRequest(dataset_id=1, target="boxes", **asked), start)


@pytest.mark.parametrize(
    ("size", "side", "resized"),
    [
        ((800, 400), 300, [128, 256]),
        ((800, 400), 30, [256, 544]),
        ((800, 400), 4, [352, 736]),
        ((80, 80), 4, [160, 160]),
    ],
    ids=["large objects", "small objects", "tiny objects", "small images"],
)
def test_smaller_objects_get_larger_images_of_the_same_proportions(size, side, resized):
    assert suggested(size, side).job["data"]["preprocess"] == {"image": {"resize": resized}}


@pytest.mark.parametrize(
    ("backbone", "tuning", "frozen"),
    [
        ("resnet18.a1_in1k", None, {"conv1", "layer1"}),
        ("resnet18.a1_in1k", "whole", set()),
        ("resnet50.a1_in1k", "frozen", {"conv1", "layer1", "layer2", "layer3", "layer4"}),
    ],
)
def test_a_detector_has_all_of_its_backbone_s_tensors_but_the_head(backbone, tuning, frozen):
    made = suggested(backbone=backbone, tuning=tuning)
    network, pretrained = (setup(graph).network for graph in (made.graph, BACKBONES[backbone].graph()))
    report = network.check_states({name: state.shape for name, state in pretrained.named_states().items()})
    assert (sorted(report.unused), list(report.misshapen)) == (["fc.bias", "fc.weight"], [])
    assert {name.partition(".")[0] for name in report.missing} == made.job["param_groups"].keys()
    names, states = frozen_names(network, []), network.named_states()
    assert {name.partition(".")[0] for name in names if states[name].ndim == 4} == frozen
    assert names >= {name for name in report.loaded if states[name].ndim < 4}
    assert made.job["init_from"] == {"checkpoint": 1, "strict": False}


def test_the_recommendation_foretells_the_backbone_s_own_time(monkeypatch):
    # So slow that rounding to seconds hides no difference.
    monkeypatch.setattr("app.suggestions.duration.multiply_adds_per_second", lambda: 1e6)
    assert suggested().recommended.seconds == suggested(backbone="resnet18.a1_in1k").seconds


@pytest.mark.parametrize(
    ("backbone", "tuning", "cause"),
    [("dinov2-small", None, "Choose ResNet-18 or ResNet-50"), ("resnet18.a1_in1k", "lora", "LoRA")],
)
def test_what_a_detector_cannot_start_from_is_refused(backbone, tuning, cause):
    with pytest.raises(Refusal, match=cause):
        suggested(backbone=backbone, tuning=tuning)
