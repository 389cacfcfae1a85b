"""Puts a ResNet's stages in place of the first layers of a template that reads stages, as a detector does."""

import math
from copy import deepcopy
from dataclasses import replace

from app.errors import Refusal
from app.learning.draft import JobDraft
from app.pretrained.backbones import BACKBONES, Backbone, ResNet
from app.suggestions.tuning import Tuning

STAGED_BACKBONES = [each for each in BACKBONES.values() if isinstance(each, ResNet)]
"""Lists the backbones that have stages. The first is recommended."""
STAGED_REASON = "It already knows what objects look like, so it needs far fewer of your images."
USUAL_TUNING: Tuning = "last_layers"

_LAST_STAGE = "layer4"
_FIRST_TRAINED = {"whole": "conv1", "last_layers": "layer2", "frozen": None}
_TRAINS = {
    "whole": "All of {} trains",
    "last_layers": "All but the first stage of {} trains",
    "frozen": "{} is frozen",
}
_LR, _NEW_LR = 5e-4, 4e-3
_PYRAMID_CHANNELS = 128
_SHARE_OF_EPOCHS = 0.5  # of those that training from scratch takes


def on_backbone(scratch: JobDraft, backbone: Backbone, tuning: Tuning) -> JobDraft:
    """Returns a copy of a draft that has such a template, changed to start from the backbone."""
    if backbone not in STAGED_BACKBONES:
        raise Refusal(
            f"This task reads a backbone's stages at several scales, and {backbone.title} has only one. "
            f"Choose {' or '.join(each.title for each in STAGED_BACKBONES)}."
        )
    if tuning == "lora":
        raise Refusal(f"{backbone.title} has no attention or dense layers for LoRA to adapt.")
    draft = replace(
        scratch, graph=deepcopy(scratch.graph), job=deepcopy(scratch.job), reasons=[*scratch.reasons]
    )
    own, graph = draft.graph, backbone.graph()
    stages, new = (each["layers"] for each in (graph, own))
    stages, new = stages[: _end_of_stages(stages)], new[_end_of_stages(new) :]
    for each in stages[1:]:
        if each["name"] == _FIRST_TRAINED[tuning]:
            break
        if each["name"].startswith(("conv", "bn", "layer")):
            each["frozen"] = True
    # A batch of a few large images gives worse statistics than the backbone's own.
    for each in (*stages, *(inner for block in graph["blocks"].values() for inner in block["layers"])):
        if each["type"] == "BatchNorm2d":
            each["frozen"] = True
    own["args"]["pyramid"] = _PYRAMID_CHANNELS
    del own["args"]["width"], own["blocks"]["Halve"]
    own |= {"layers": stages + new, "blocks": graph["blocks"] | own["blocks"]}
    draft.template = backbone.name
    draft.reasons.insert(
        1, f"{_TRAINS[tuning].format(backbone.title)}, under a new feature pyramid and head."
    )
    draft.job["epochs"] = math.ceil(draft.job["epochs"] * _SHARE_OF_EPOCHS)
    draft.job["optimizer"] |= {"lr": _LR}
    draft.job["param_groups"] = {each["name"]: {"lr_scale": _NEW_LR / _LR} for each in new}
    return draft


def _end_of_stages(layers: list[dict[str, str]]) -> int:
    return [each["name"] for each in layers].index(_LAST_STAGE) + 1
